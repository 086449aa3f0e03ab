#include "search/hashed.h"

#include "search/compare.h"

#define KEYS_PER_ROW 3 /* with fewer, filling the slots does not pay */
#define LEAST_KEYS 2048
#define MOST_ROWS (1 << 22)
#define MOST_PROBES 32
#define HASHED_BYTES 256

BS_INLINE uint64_t mixed(uint64_t hash, uint64_t word) {
    unsigned __int128 product = (unsigned __int128)(hash ^ word) * UINT64_C(0x9E3779B97F4A7C15);
    return (uint64_t)(product >> 64) ^ (uint64_t)product;
}

BS_INLINE uint64_t with_text(uint64_t hash, bs_text text, bs_encoding encoding) {
    uint8_t room[HASHED_BYTES];
    text = bs_text_bytes(text, encoding, 0, room, sizeof room);
    text.size = bs_min(text.size, sizeof room);
    hash = mixed(hash + (uint64_t)text.size, 0);
    for (; text.size > 16; text = bs_text_after(text, 8)) {
        hash = mixed(hash, bs_leading_word(text.bytes, 8));
    }
    return mixed(mixed(hash, bs_leading_word(text.bytes, text.size)), bs_second_word(text));
}

static void hash_keys(const bs_probe *probe, uint64_t *restrict hashes) {
    const int64_t count = probe->count;
    memset(hashes, 0, (size_t)count * sizeof *hashes);
    for (int part = 0; part < probe->part_count; part++) {
        const bs_values keys = probe->parts[part];
        bool is_number = bs_is_number(probe->index->parts[part]);
        for (int64_t i = 0; i < count; i++) {
            hashes[i] = is_number ? mixed(mixed(hashes[i], keys.codes[i]), 0)
                                  : with_text(hashes[i], keys.texts[i], keys.encoding);
        }
    }
}

/* The first slot from the hash's own on that is empty or has that hash. */
BS_INLINE uint64_t *slot_of(bs_hashed hashed, uint64_t hash) {
    uint64_t *slot = hashed.slots + (hash >> hashed.shift);
    while (BS_UNLIKELY((*slot != 0) & (*slot >> 32 != (uint32_t)hash))) {
        slot++;
    }
    return slot;
}

static bool has_null(const bs_probe *probe, int64_t key) {
    for (int part = 0; part < probe->part_count; part++) {
        if (isnan(bs_excess(&probe->parts[part], key))) {
            return true;
        }
    }
    return false;
}

/* The probe's keys are the rows from first on. Two keys with one hash make it give up. */
static void enter_rows(bs_hashed hashed, const bs_probe *probe, int64_t first) {
    uint64_t hashes[BS_BATCH];
    int64_t before[BS_BATCH];
    int64_t keys[BS_BATCH];
    int64_t orders[BS_BATCH];
    const int64_t lowest = probe->index->plan.first;
    const int64_t count = probe->count;
    for (int64_t i = 0; i < count; i++) {
        before[i] = bs_max(first + i - 1, lowest);
        keys[i] = i;
    }
    hash_keys(probe, hashes);
    bs_compare_rows(probe, probe->part_count, (bs_pairs){before, keys, count, 0}, orders);
    for (int64_t i = 0; i < count; i++) {
        if (has_null(probe, i)) {
            continue;
        }
        uint64_t *slot = slot_of(hashed, hashes[i]);
        bool is_far = slot - hashed.slots > (int64_t)(hashes[i] >> hashed.shift) + MOST_PROBES;
        if (orders[i] > 0 || (*slot && orders[i]) || is_far) {
            bs_abort(orders[i] > 0 ? BS_STALE : BS_UNSUPPORTED);
        }
        if (!*slot || probe->after) {
            *slot = hashes[i] << 32 | (uint64_t)(first + i - lowest + 1);
        }
    }
}

typedef struct {
    bs_hashed hashed;
    bs_probe probe;
} filling;

static void fill_slots(void *context) {
    const filling *task = context;
    bs_probe probe = task->probe;
    const bs_index *index = probe.index;
    _Alignas(BS_CACHE_LINE) bs_key_room rooms[probe.part_count];
    bs_values parts[BS_MAX_PARTS];
    probe.parts = parts;
    bs_index_check_ends(index);
    for (int64_t first = index->plan.first; first < index->plan.stop; first += BS_BATCH) {
        probe.count = bs_min(BS_BATCH, index->plan.stop - first);
        for (int part = 0; part < probe.part_count; part++) {
            bs_key_source rows = {.column = index->parts[part], .multiply = 1, .divide = 1};
            parts[part] = bs_read_keys(&rows, rows.column, index->plan.descending, NULL, first,
                                       probe.count, &rooms[part]);
        }
        enter_rows(task->hashed, &probe, first);
    }
}

bs_status bs_hash_rows(const bs_index *index, int part_count, bool after, int64_t key_count,
                       bs_hashed *hashed) {
    int64_t rows = index->plan.stop - index->plan.first;
    /* The number kernels are as quick, and equal decimals may differ in their bytes. */
    bool pays = !index->roomy && key_count >= LEAST_KEYS && rows > 0 &&
                rows <= bs_min(key_count / KEYS_PER_ROW, MOST_ROWS);
    for (int part = 0; pays && part < part_count; part++) {
        pays = bs_values_of(index->parts[part])->layout != BS_WIDE_SIGNED;
    }
    if (!pays) {
        return BS_OK;
    }
    int shift = __builtin_clzll((uint64_t)rows) - 2; /* under a quarter of the slots are used */
    size_t size = (size_t)(UINT64_MAX >> shift) + MOST_PROBES + 2;
    filling task = {{calloc(size, sizeof(uint64_t)), shift},
                    {.index = index, .part_count = part_count, .after = after}};
    bs_status status = task.hashed.slots ? bs_guarded(fill_slots, &task) : BS_UNSUPPORTED;
    if (status == BS_OK) {
        *hashed = task.hashed;
    } else {
        free(task.hashed.slots);
    }
    return status == BS_UNSUPPORTED ? BS_OK : status;
}

void bs_locate_hashed(const bs_hashed *hashed, const bs_probe *probe) {
    uint64_t hashes[BS_BATCH];
    int64_t rows[BS_BATCH];
    int64_t keys[BS_BATCH];
    int64_t orders[BS_BATCH];
    const bs_hashed own = *hashed;
    const int64_t total = probe->count;
    const int64_t before_first = probe->index->plan.first - 1;
    hash_keys(probe, hashes);
    for (int64_t i = 0; i < total; i++) {
        BS_PREFETCH(own.slots + (hashes[i] >> own.shift));
    }
    int64_t count = 0;
    for (int64_t i = 0; i < total; i++) {
        uint32_t number = (uint32_t)*slot_of(own, hashes[i]);
        rows[count] = before_first + number;
        probe->positions[i] = rows[count] + probe->after;
        probe->matched[i] = false;
        keys[count] = i;
        count += number != 0;
    }
    bs_compare_rows(probe, probe->part_count, (bs_pairs){rows, keys, count, 0}, orders);
    for (int64_t i = 0; i < count; i++) {
        probe->matched[keys[i]] = orders[i] == 0;
    }
}
