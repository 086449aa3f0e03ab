#include "search/digest.h"

#define SAMPLES 256
#define SAMPLE_GAP 8 /* rows this far apart should differ in their digests */

/* Fills the words with leading bytes, and their last byte with the length. False if cut short. */
BS_INLINE bool digest_text(bs_text text, bs_encoding encoding, int64_t skip, int64_t count,
                           uint64_t *words) {
    uint8_t copy[8 * BS_MAX_WORDS];
    int64_t room = 8 * count - 1;
    bs_text rest = bs_text_bytes(text, encoding, skip, copy, room + 1);
    int64_t length = rest.size;
    for (int64_t word = 0; word < count; word++) {
        int64_t done = bs_min(8 * word, length);
        words[word] = bs_leading_word(bs_text_after(rest, done).bytes, length - done);
    }
    words[count - 1] = (words[count - 1] & ~UINT64_C(0xFF)) | (uint64_t)bs_min(length, room + 1);
    return length <= room;
}

BS_INLINE bool digest_part(const bs_index *index, int part, const bs_values *values, int64_t i,
                           uint64_t *words) {
    const bs_plan *plan = &index->plan;
    if (bs_is_number(index->parts[part])) {
        words[0] = values->codes[i];
        return true;
    }
    int64_t count = plan->part_words[part];
    bool whole =
        digest_text(values->texts[i], values->encoding, part ? 0 : plan->skip, count, words);
    for (int64_t word = 0; plan->descending && word < count; word++) {
        words[word] = ~words[word];
    }
    return whole;
}

BS_INLINE void pad(const bs_plan *plan, int64_t from, bool ones, bs_digest *digest) {
    for (int64_t word = from; word < plan->words; word++) {
        digest->words[word] = -(uint64_t)ones;
        BS_OPAQUE(word); /* a call to memset costs more than these few words */
    }
}

BS_INLINE void digest_key(const bs_index *index, const bs_values *parts, int part_count, int64_t i,
                          bool after, bs_digest *digest) {
    const bs_plan *plan = &index->plan;
    int64_t filled = 0;
    bool whole = true;
    bool may_tie_with_null = false;
    for (int part = 0; part < part_count; part++) {
        double excess = bs_excess(&parts[part], i);
        may_tie_with_null |= part && index->parts[part]->nullable;
        if (isnan(excess)) {
            after = true;
            break;
        }
        whole = plan->part_words[part] &&
                digest_part(index, part, &parts[part], i, digest->words + filled);
        filled += plan->part_words[part];
        if (!whole || excess != 0) {
            after = excess > 0;
            break;
        }
    }
    pad(plan, filled, whole && after, digest);
    digest->complete = whole && !may_tie_with_null;
    digest->after = digest->complete && after;
}

void bs_digest_keys(const bs_index *index, const bs_values *parts, int part_count, int64_t count,
                    bool after, bs_digest *digests) {
    for (int64_t i = 0; i < count; i++) {
        digest_key(index, parts, part_count, i, after, &digests[i]);
    }
}

void bs_digest_row(const bs_index *index, int64_t row, bs_digest *digest) {
    const bs_plan *plan = &index->plan;
    int64_t filled = 0;
    bool ones = false;
    for (int part = 0; part < index->part_count && plan->part_words[part]; part++) {
        const bs_column *column = index->parts[part];
        bs_cell cell;
        if (!bs_find_cell(column, row, &cell)) {
            ones = plan->nulls_last;
            break;
        }
        uint64_t code = bs_is_number(column) ? bs_cell_code(cell, plan->descending) : 0;
        bs_text text = bs_is_number(column) ? (bs_text){0} : bs_cell_text(cell);
        bs_values value = {&code, &text, NULL, column->encoding};
        bool whole = digest_part(index, part, &value, 0, digest->words + filled);
        filled += plan->part_words[part];
        if (!whole) {
            break;
        }
    }
    pad(plan, filled, ones, digest);
}

static int64_t sample_row(const bs_plan *plan, int64_t sample, int64_t samples) {
    return plan->first + (plan->stop - plan->first) / samples * sample;
}

/* The words that it takes to tell two rows apart, or to see that they are equal. */
static int64_t words_to_differ(const bs_index *index, const int64_t *whole_words, int64_t a,
                               int64_t b) {
    int64_t words = 0;
    for (int part = 0; part < index->part_count; part++) {
        const bs_column *column = index->parts[part];
        if (bs_is_number(column)) {
            uint64_t codes[2];
            bs_read_codes(column, false, a, 1, &codes[0]);
            bs_read_codes(column, false, b, 1, &codes[1]);
            if (codes[0] != codes[1]) {
                return words + 1;
            }
        } else {
            bs_text left = bs_text_or_empty(column, a);
            bs_text right = bs_text_or_empty(column, b);
            if (bs_compare_texts(left, column->encoding, right, column->encoding)) {
                int64_t skip = part ? 0 : index->plan.skip;
                int64_t limit = skip + INT64_C(8) * BS_MAX_WORDS;
                int64_t shared = bs_text_shared(left, right, column->encoding, limit) - skip;
                return words + (bs_max(shared, 0) + 1) / 8 + 1;
            }
        }
        words += whole_words[part];
    }
    return words;
}

/* Finds the words that hold each part whole. Returns the mean stored bytes of a key. */
static int64_t measure_parts(const bs_index *index, int64_t samples, int64_t *whole_words) {
    int64_t key_bytes = 0;
    for (int part = 0; part < index->part_count; part++) {
        const bs_column *column = index->parts[part];
        int64_t longest = 0;
        int64_t total = 0;
        for (int64_t sample = 0; !bs_is_number(column) && sample < samples; sample++) {
            bs_text text = bs_text_or_empty(column, sample_row(&index->plan, sample, samples));
            longest = bs_max(longest, bs_text_length(text, column->encoding));
            total += text.size;
        }
        whole_words[part] = bs_max(longest - (part ? 0 : index->plan.skip), 0) / 8 + 1;
        key_bytes += column->width + (column->layout == BS_OFFSETS ? total / samples : 0);
    }
    return bs_max(key_bytes, 1);
}

int64_t bs_plan_digests(bs_index *index) {
    bs_plan *plan = &index->plan;
    const bs_column *leading = index->parts[0];
    int64_t rows = plan->stop - plan->first;
    plan->skip = 0;
    plan->words = plan->part_words[0] = 1;
    if (rows == 0 || (index->part_count == 1 && bs_is_number(leading))) {
        return leading->width;
    }
    if (!bs_is_number(leading)) {
        plan->skip = bs_text_shared(bs_text_or_empty(leading, plan->first),
                                    bs_text_or_empty(leading, plan->stop - 1), leading->encoding,
                                    BS_MAX_SKIP);
    }
    int64_t samples = bs_min(bs_divide_up(rows, SAMPLE_GAP), SAMPLES);
    int64_t whole_words[BS_MAX_PARTS] = {0};
    int64_t key_bytes = measure_parts(index, samples, whole_words);
    int64_t needing[BS_MAX_WORDS + 1] = {0};
    for (int64_t sample = 0; sample < samples; sample++) {
        int64_t row = sample_row(plan, sample, samples);
        int64_t later = bs_min(row + SAMPLE_GAP, plan->stop - 1);
        needing[bs_min(words_to_differ(index, whole_words, row, later), BS_MAX_WORDS)]++;
    }
    int64_t wanted = 1;
    for (int64_t served = needing[1]; 10 * served < 9 * samples; served += needing[wanted]) {
        wanted++;
    }
    plan->words = 0;
    for (int part = 0; part < index->part_count; part++) {
        plan->part_words[part] = bs_min(whole_words[part], wanted - plan->words);
        plan->words += plan->part_words[part];
    }
    return key_bytes;
}
