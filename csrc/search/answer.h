/* Turns the positions of keys into the answers that callers ask for. */
#ifndef BS_ANSWER_H
#define BS_ANSWER_H

#include "os/workers.h"
#include "search/index.h"

#define BS_QUESTIONS(X) X(POSITION) X(FIND) X(CONTAINS) X(RANGE) X(LOOKUP) X(ASOF) X(INTERVAL)
#define BS_QUESTION_ID(name) BS_##name,
typedef enum { BS_QUESTIONS(BS_QUESTION_ID) } bs_question;

typedef enum { BS_BACKWARD, BS_FORWARD, BS_NEAREST } bs_direction;

/* In the key's units. For floats it is all in rest; otherwise rest is from 0 up to 1. */
typedef struct {
    uint64_t high, whole; /* of 128 bits */
    double rest;
} bs_distance;

typedef struct {
    bs_question question;
    bool after;      /* POSITION: the right side. FIND: the last match. */
    int64_t missing; /* the row that stands for none */

    bs_direction direction; /* ASOF and INTERVAL, by value */
    bool allow_exact;
    bool has_tolerance;
    bs_distance tolerance;

    const bs_column *column; /* INTERVAL: the ends. LOOKUP: fixed-width values without nulls. */
    bool end_inclusive;
    const uint8_t *fill; /* LOOKUP: the value for a miss; if NULL, a miss is BS_NO_SUCH_ROW */
} bs_request;

typedef struct {
    /* For INTERVAL, one more source follows the parts: the last part again, in the ends' terms. */
    const bs_key_source *sources;
    int part_count;
    int64_t count;
    const int64_t *subset; /* which keys to take; NULL for the first count */
} bs_keys;

/* Writes count answers: bool for CONTAINS, values for LOOKUP, otherwise int64. For RANGE, count
 * starts are followed by as many stops. */
bs_status bs_answer(const bs_index *index, const bs_request *request, const bs_keys *keys,
                    bool cold, const bs_runner *runner, void *answers);

/* The same for one key that is converted already. */
bs_status bs_answer_one(const bs_index *index, const bs_request *request, const bs_values *parts,
                        int part_count, void *answer);

/* One number in a run of ascending rows that nothing has been prepared for. */
typedef struct {
    const bs_column *type; /* only its coding and form are used */
    const uint8_t *data;
    int64_t stride, rows;
    uint64_t code;
    bool after;
    int64_t position; /* out */
    bool matched;     /* out */
} bs_run_search;

bs_status bs_search_run(bs_run_search *search);

/* Whether pages that this many keys need are likely to be on disk, and few enough to ask for. */
bool bs_is_cold(const bs_index *index, int64_t key_count);

#endif
