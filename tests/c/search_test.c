/* Runs the core without Python, so that it can be built for other processors. Every set of kernels
 * that the processor has must agree with a count of the rows. */
#include <stdio.h>
#include <stdlib.h>

#ifdef _WIN32
#include <windows.h>
#else
#include <unistd.h>
#endif

#include "os/file.h"
#include "os/guard.h"
#include "os/memory.h"
#include "search/answer.h"
#include "search/kernels.h"
#include "search/order.h"

enum { MOST_ROWS = 40000, KEYS = 600, MOST_WIDTH = 20 };

static uint8_t rows[MOST_ROWS * MOST_WIDTH], keys[KEYS * MOST_WIDTH];
static uint64_t row_values[MOST_ROWS], key_values[KEYS];

static uint64_t next_random(void) {
    static uint64_t state = 1;
    state = state * UINT64_C(6364136223846793005) + 1;
    return state >> 33;
}

/* Stores the values big-endian, which also orders them as bytes. */
static void describe(const uint64_t *values, int64_t count, int64_t width, uint8_t *bytes,
                     bs_chunk *chunk, bs_column *column) {
    memset(bytes, 0, (size_t)(count * width));
    for (int64_t i = 0; i < count; i++) {
        for (int64_t byte = 0; byte < bs_min(width, 8); byte++) {
            bytes[(i + 1) * width - 1 - byte] = (uint8_t)(values[i] >> (8 * byte));
        }
    }
    *chunk = (bs_chunk){.stop = count, .data = bytes, .stride = width};
    *column = (bs_column){.layout = width > 8 ? BS_FIXED : BS_UNSIGNED,
                          .width = width,
                          .swap = width <= 8 && !BS_BIG_ENDIAN,
                          .chunks = chunk,
                          .chunk_count = 1};
    bs_column_finish(column, 0, 0);
}

static bool agrees(int64_t count, int64_t width, bool after) {
    uint64_t value = width == 8 ? BS_SIGN - (uint64_t)count : 1; /* crosses the sign bit */
    for (int64_t row = 0; row < count; row++) {
        row_values[row] = value += next_random() % (width > 2 ? 5 : 3); /* to fit its width */
    }
    for (int64_t key = 0; key < KEYS; key++) {
        key_values[key] = row_values[next_random() % (uint64_t)count] + next_random() % 3 - 1;
    }
    bs_chunk chunks[2];
    bs_column columns[2];
    describe(row_values, count, width, rows, &chunks[0], &columns[0]);
    describe(key_values, KEYS, width, keys, &chunks[1], &columns[1]);
    bs_index index = {.part_count = 1, .parts = {&columns[0]}};
    bs_runner runner = {.threads = 2};
    bs_key_source source = {.column = &columns[1], .multiply = 1, .divide = 1};
    bs_keys sought = {&source, 1, KEYS, NULL};
    bs_request request = {.question = BS_POSITION, .after = after};
    int64_t bad_row;
    int64_t positions[KEYS];
    bool right = bs_index_build(&index, BS_PROVE, INT64_MAX, &runner, &bad_row) == BS_OK &&
                 bs_answer(&index, &request, &sought, false, &runner, positions) == BS_OK;
    for (int64_t key = 0; right && key < KEYS; key++) {
        int64_t before = 0;
        for (int64_t row = 0; row < count; row++) {
            before += row_values[row] < key_values[key] + after;
        }
        right = positions[key] == before;
    }
    bs_index_clear(&index);
    return right;
}

enum { FILE_ROWS = 3000000 };

/* Every row is sought, which is work enough for several threads. */
static bs_status find_every_row(const uint8_t *bytes, bool *right) {
    static int64_t found[FILE_ROWS];
    bs_chunk chunk = {.stop = FILE_ROWS, .data = bytes, .stride = 8};
    bs_column column = {.layout = BS_UNSIGNED, .width = 8, .chunks = &chunk, .chunk_count = 1};
    bs_column_finish(&column, 0, 0);
    bs_index index = {.part_count = 1, .parts = {&column}};
    bs_runner runner = {.threads = 4};
    bs_key_source source = {.column = &column, .multiply = 1, .divide = 1};
    bs_keys sought = {&source, 1, FILE_ROWS, NULL};
    bs_request request = {.question = BS_FIND, .missing = -1};
    int64_t bad_row;
    bs_status status = bs_index_build(&index, BS_PROVE, INT64_MAX, &runner, &bad_row);
    status = status ? status : bs_answer(&index, &request, &sought, false, &runner, found);
    for (int64_t row = 0; !status && row < FILE_ROWS; row++) {
        *right &= found[row] == row;
    }
    bs_index_clear(&index);
    return status;
}

#ifdef _WIN32
static void lose_page(void *unused) {
    (void)unused;
    RaiseException(EXCEPTION_IN_PAGE_ERROR, 0, 0, NULL);
}
#endif

static bool searches_a_file(void) {
    static const char path[] = "rows.bin";
    FILE *file = fopen(path, "w+b");
    if (!file) {
        return false;
    }
    bool right = true;
    for (uint64_t row = 0; row < FILE_ROWS; row++) {
        right &= fwrite(&(uint64_t){7 * row}, 8, 1, file) == 1;
    }
    bs_file_watch watch = {.descriptor = fileno(file)};
    right = right && fflush(file) == 0 && bs_file_read_state(watch.descriptor, NULL, &watch.state);
    int64_t size = watch.state.size;
    const uint8_t *bytes = right ? bs_map_file(watch.descriptor, size) : NULL;
    right =
        bytes && find_every_row(bytes, &right) == BS_OK && right && bs_file_is_unchanged(&watch);
    right = right && fputc(0, file) == 0 && fflush(file) == 0 && !bs_file_is_unchanged(&watch);
    bs_file_state by_path;
    right = right && bs_file_read_state(-1, path, &by_path) && by_path.inode == watch.state.inode;
    bs_guard_install();
#ifdef _WIN32
    right = right && bs_guarded(lose_page, NULL) == BS_FAULT;
#elif !defined(__SANITIZE_THREAD__) /* which cannot follow a jump out of a signal handler */
    right = right && ftruncate(watch.descriptor, size / 2) == 0 &&
            find_every_row(bytes, &right) == BS_FAULT;
#endif
    bs_unmap_file(bytes, bytes ? size : 0);
    return fclose(file) == 0 && remove(path) == 0 && right;
}

int main(void) {
    static const int64_t counts[] = {1, 17, 1024, MOST_ROWS};
    static const int64_t widths[] = {2, 4, 8, MOST_WIDTH};
    const bs_kernel_set *sets[3];
    for (int set = 0, count = bs_usable_kernels(sets); set < count; set++) {
        bs_kernels = sets[set];
        for (int trial = 0; trial < 32; trial++) {
            if (!agrees(counts[trial % 4], widths[trial / 4 % 4], trial / 16)) {
                printf("%s is wrong in trial %d\n", bs_kernels->name, trial);
                return EXIT_FAILURE;
            }
        }
        puts(bs_kernels->name);
    }
    return searches_a_file() ? EXIT_SUCCESS : EXIT_FAILURE;
}
