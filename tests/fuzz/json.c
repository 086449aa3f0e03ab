/* Binary JSON with no Python around it, which lets libFuzzer try a thousand times more inputs. */
#include "binlog/json.h"
#include "os/guard.h"

static bs_buffer out;

static void as_text(void *document) { bl_put_json(&out, *(bs_span *)document); }
static void as_sql(void *document) { bl_put_json_sql(&out, *(bs_span *)document); }
static void as_edits(void *edits) { bl_put_edits(&out, *(bs_span *)edits); }

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    void (*const uses[])(void *) = {as_text, as_sql, as_edits};
    for (size_t use = 0; use < sizeof uses / sizeof *uses; use++) {
        bs_problem problem = {0};
        bs_span input = {data, 0, (int64_t)size, &problem};
        bs_guarded(uses[use], &input);
        bs_buffer_clear(&out);
    }
    return 0;
}
