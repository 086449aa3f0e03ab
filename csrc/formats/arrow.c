/* Arrow IPC files and streams. Slot numbers follow Schema.fbs, Message.fbs and File.fbs. */
#include "formats/flatbuffer.h"
#include "formats/formats.h"
#include "os/file.h"

enum { VERSION_4 = 3, VERSION_5 = 4 };
enum { DICTIONARY_BLOCKS = 2, BATCH_BLOCKS }; /* of the footer */
enum { SCHEMA_MESSAGE = 1, DICTIONARY_MESSAGE = 2, BATCH_MESSAGE = 3 };
enum {
    INT_TYPE = 2,
    FLOAT_TYPE = 3,
    DECIMAL_TYPE = 7,
    DATE_TYPE = 8,
    TIME_TYPE = 9,
    TIMESTAMP_TYPE = 10,
    INTERVAL_TYPE = 11,
    UNION_TYPE = 14,
    FIXED_BINARY_TYPE = 15,
    FIXED_LIST_TYPE = 16,
    MAP_TYPE = 17,
    DURATION_TYPE = 18,
};

#define BLOCK_BYTES 24
#define CUT_SHORT "a message runs past the end, so the file is cut short"

typedef struct {
    const bs_span *file;
    bs_list *lists;
    int64_t budget; /* bytes of metadata left to read */
    bs_access *access;
    bs_span copied; /* the bytes at the last message */
    uint8_t copy[1024];
} walk;

/* Tables can be shared, so a small file could describe a huge tree. Honest ones stay far below. */
static void spend(walk *state, int64_t position, int64_t bytes) {
    state->budget -= bytes;
    if (state->budget < 0) {
        bs_refuse(state->file, position, "the metadata describes more than the file can hold");
    }
}

static void check_version(fb_table table, int64_t oldest) {
    int64_t version = fb_int(table, 0, 2, 0);
    if (version > VERSION_5) {
        bs_refuse(table.span, table.position, "its metadata version is newer than V5");
    }
    if (version < oldest) {
        bs_refuse(table.span, table.position, "its metadata version is older than V4");
    }
}

static fb_vector read_pairs(walk *state, fb_table table, int64_t slot) {
    fb_vector pairs = fb_items(table, slot, 4);
    int64_t first = state->lists[BS_ARROW_PAIRS].count / 4;
    for (int64_t i = 0; i < pairs.count; i++) {
        fb_table pair = fb_table_at(table.span, pairs, i);
        fb_vector key = fb_items(pair, 0, 1);
        fb_vector value = fb_items(pair, 1, 1);
        spend(state, pair.position, 16 + key.count + value.count);
        BS_APPEND(&state->lists[BS_ARROW_PAIRS], key.position, key.count, value.position,
                  value.count);
    }
    return (fb_vector){first, pairs.count};
}

static fb_vector read_type(fb_table type, int64_t kind, int64_t parameters[3]) {
    switch (kind) {
    case INT_TYPE:
        parameters[0] = fb_int(type, 0, 4, 0);
        parameters[1] = fb_int(type, 1, 1, 0);
        break;
    case DECIMAL_TYPE:
        parameters[0] = fb_int(type, 0, 4, 0);
        parameters[1] = fb_int(type, 1, 4, 0);
        parameters[2] = fb_int(type, 2, 4, 128);
        break;
    case DATE_TYPE:
    case TIME_TYPE:
    case DURATION_TYPE:
        parameters[0] = fb_int(type, 0, 2, 1);
        break;
    case FLOAT_TYPE:
    case INTERVAL_TYPE:
        parameters[0] = fb_int(type, 0, 2, 0);
        break;
    case TIMESTAMP_TYPE:
    case UNION_TYPE: {
        int64_t item_bytes = kind == UNION_TYPE ? 4 : 1;
        fb_vector text = fb_items(type, 1, item_bytes);
        parameters[0] = fb_int(type, 0, 2, 0);
        return (fb_vector){text.position, text.count * item_bytes};
    }
    case FIXED_BINARY_TYPE:
    case FIXED_LIST_TYPE:
    case MAP_TYPE:
        parameters[0] = fb_int(type, 0, kind == MAP_TYPE ? 1 : 4, 0);
        break;
    default:
        break;
    }
    return (fb_vector){0, 0};
}

static void read_fields(walk *state, const bs_span *span, fb_vector fields, int depth) {
    if (fields.count && depth > BS_MAX_NESTING) {
        bs_refuse(span, fields.position, "its types are nested more than 64 deep");
    }
    for (int64_t i = 0; i < fields.count; i++) {
        fb_table field = fb_table_at(span, fields, i);
        fb_vector name = fb_items(field, 0, 1);
        int64_t kind = fb_int(field, 2, 1, 0);
        int64_t parameters[3] = {0};
        fb_vector text = read_type(fb_child(field, 3), kind, parameters);
        fb_table dictionary = fb_child(field, 4);
        fb_table index = fb_child(dictionary, 1);
        fb_vector children = fb_items(field, 5, 4);
        fb_vector pairs = read_pairs(state, field, 6);
        spend(state, field.position, 64 + name.count + text.count);
        BS_APPEND(&state->lists[BS_ARROW_FIELDS], name.position, name.count, kind, parameters[0],
                  parameters[1], parameters[2], text.position, text.count, fb_int(field, 1, 1, 0),
                  children.count, dictionary.position != 0, fb_int(dictionary, 0, 8, 0),
                  fb_int(index, 0, 4, 32), fb_int(index, 1, 1, !index.position),
                  fb_int(dictionary, 2, 1, 0), pairs.position, pairs.count);
        read_fields(state, span, children, depth + 1);
    }
}

static void read_schema(walk *state, fb_table schema) {
    if (!schema.position) {
        bs_refuse(schema.span, schema.span->start, "it has no schema");
    }
    int64_t for_batches = state->budget;
    state->budget = 16 * (schema.span->stop - schema.span->start);
    fb_vector pairs = read_pairs(state, schema, 2);
    BS_APPEND(&state->lists[BS_ARROW_SCHEMA], fb_int(schema, 0, 2, 0), pairs.position, pairs.count);
    read_fields(state, schema.span, fb_items(schema, 1, 4), 1);
    state->budget = for_batches;
}

typedef struct {
    int64_t start;
    bs_span metadata, body;
    int64_t kind, version;
    int64_t header;
} message;

/* Headers lie far apart, and reading one costs a tenth of the page fault that maps it. */
static void copy_header(walk *state, int64_t position) {
    int64_t size =
        bs_file_read(state->access->descriptor, position, state->copy, sizeof state->copy);
    const uint8_t *base = (const uint8_t *)((uintptr_t)state->copy - (uintptr_t)position);
    int64_t stop = bs_min(position + size, state->file->stop);
    state->copied = (bs_span){base, position, stop, state->file->problem};
}

static bs_span header_bytes(const walk *state, int64_t position, int64_t size) {
    bs_access *access = state->access;
    return size && bs_span_holds(&state->copied, position, size)
               ? bs_subspan(&state->copied, position, size, CUT_SHORT)
               : bs_at_hand(state->file, access->remote, &access->message, position, size,
                            CUT_SHORT);
}

static int64_t header_word(const walk *state, int64_t position) {
    bs_span word = header_bytes(state, position, 4);
    return bs_span_int(&word, position, 4);
}

/* False at the mark that ends a stream. */
static bool read_message(walk *state, int64_t position, message *found) {
    const bs_span *file = state->file;
    found->start = position;
    bs_subspan(file, position, 4, CUT_SHORT);
    copy_header(state, position);
    position += header_word(state, position) == -1 ? 4 : 0; /* older writers lack this marker */
    int64_t size = header_word(state, position);
    if (size == 0) {
        return false;
    }
    found->metadata = header_bytes(state, position + 4, size);
    spend(state, position, size);
    fb_table root = fb_root(&found->metadata);
    check_version(root, VERSION_4);
    found->version = fb_int(root, 0, 2, 0);
    found->kind = fb_int(root, 1, 1, 0);
    found->header = fb_child(root, 2).position;
    found->body = bs_subspan(file, found->metadata.stop, fb_int(root, 3, 8, 0), CUT_SHORT);
    return true;
}

/* Compression that came before version 5 is named in the message's own key-value pairs. */
static bool names_codec(const bs_span *message) {
    static const char name[] = "ARROW:experimental_compression";
    fb_vector pairs = fb_items(fb_root(message), 4, 4);
    for (int64_t i = 0; i < bs_min(pairs.count, BS_MAX_NESTING); i++) {
        fb_vector key = fb_items(fb_table_at(message, pairs, i), 0, 1);
        if (key.count == sizeof name - 1 &&
            !memcmp(message->base + key.position, name, sizeof name - 1)) {
            return true;
        }
    }
    return false;
}

static void read_batch(walk *state, const message *source) {
    const bs_span *span = &source->metadata;
    bs_list *lists = state->lists;
    bool is_dictionary = source->kind == DICTIONARY_MESSAGE;
    if (!is_dictionary && source->kind != BATCH_MESSAGE) {
        bs_refuse(span, source->start, "a message is neither a batch nor a dictionary");
    }
    fb_table header = {span, source->header};
    fb_table dictionary = {span, is_dictionary ? source->header : 0};
    fb_table batch = is_dictionary ? fb_child(header, 1) : header;
    fb_vector nodes = fb_items(batch, 1, 16);
    fb_vector buffers = fb_items(batch, 2, 16);
    fb_vector variadics = fb_items(batch, 4, 8);
    bool compressed = fb_field(batch, 3) || (source->version == VERSION_4 && names_codec(span));
    BS_APPEND(&lists[BS_ARROW_BATCHES], is_dictionary, fb_int(dictionary, 0, 8, 0),
              fb_int(dictionary, 2, 1, 0), compressed, source->version, fb_int(batch, 0, 8, 0),
              source->start, source->body.start, source->body.stop, lists[BS_ARROW_NODES].count / 2,
              nodes.count, lists[BS_ARROW_BUFFERS].count / 2, buffers.count,
              lists[BS_ARROW_VARIADICS].count, variadics.count);
    for (int64_t i = 0, at = nodes.position; i < nodes.count; i++, at += 16) {
        BS_APPEND(&lists[BS_ARROW_NODES], bs_span_int(span, at, 8), bs_span_int(span, at + 8, 8));
    }
    bs_span body = {NULL, 0, source->body.stop - source->body.start, NULL};
    for (int64_t i = 0, at = buffers.position; i < buffers.count; i++, at += 16) {
        int64_t size = bs_span_int(span, at + 8, 8);
        int64_t offset = size ? bs_span_int(span, at, 8) : 0;
        if (!bs_span_holds(&body, offset, size)) {
            bs_refuse(span, at, "a buffer lies outside its batch");
        }
        BS_APPEND(&lists[BS_ARROW_BUFFERS], source->body.start + offset, size);
    }
    for (int64_t i = 0; i < variadics.count; i++) {
        int64_t count = bs_span_int(span, variadics.position + 8 * i, 8);
        if (count < 0 || count > buffers.count) {
            bs_refuse(span, variadics.position, "a column claims buffers that its batch lacks");
        }
        BS_APPEND(&lists[BS_ARROW_VARIADICS], count);
    }
}

void bs_walk_arrow_stream(const bs_span *file, bs_access *access, bs_list lists[BS_FORMAT_LISTS]) {
    walk state = {file, lists, file->stop - file->start, access, {0}, {0}};
    message next;
    if (!read_message(&state, file->start, &next) || next.kind != SCHEMA_MESSAGE) {
        bs_refuse(file, file->start, "it does not begin with a schema");
    }
    read_schema(&state, (fb_table){&next.metadata, next.header});
    while (next.body.stop < file->stop) {
        int64_t position = next.body.stop;
        if (!read_message(&state, position, &next)) {
            if (file->stop - position > 8) {
                bs_refuse(file, position, "more bytes follow the end of the stream");
            }
            return;
        }
        read_batch(&state, &next);
    }
}

static void read_blocks(walk *state, fb_table footer, int64_t slot, int64_t kind) {
    fb_vector blocks = fb_items(footer, slot, BLOCK_BYTES);
    for (int64_t i = 0; i < blocks.count; i++) {
        int64_t at = blocks.position + BLOCK_BYTES * i;
        message found;
        if (!read_message(state, bs_span_int(footer.span, at, 8), &found) || found.kind != kind) {
            bs_refuse(footer.span, at, "the footer points at something that is not a batch");
        }
        read_batch(state, &found);
    }
}

static void expect_blocks(bs_access *access, fb_table footer) {
    for (int64_t slot = DICTIONARY_BLOCKS; slot <= BATCH_BLOCKS; slot++) {
        fb_vector blocks = fb_items(footer, slot, BLOCK_BYTES);
        for (int64_t i = 0, at = blocks.position; i < blocks.count; i++, at += BLOCK_BYTES) {
            BS_APPEND(&access->expected, bs_span_int(footer.span, at, 8),
                      bs_span_int(footer.span, at + 8, 4));
        }
    }
    access->remote->expect(access->remote, &access->expected);
}

bs_span bs_footer_before(const bs_span *file, bs_access *access, const char *magic) {
    const char *missing = "it has no footer, so it is cut short or still being written";
    int64_t length = (int64_t)strlen(magic);
    int64_t tail = file->stop - 4 - length;
    if (tail < file->start + length) {
        bs_refuse(file, file->stop, missing);
    }
    bs_span trailer = bs_at_hand(file, access->remote, &access->footer, tail, 4 + length, missing);
    if (memcmp(trailer.base + tail + 4, magic, (size_t)length) != 0) {
        bs_refuse(file, file->stop, missing);
    }
    int64_t size = bs_span_int(&trailer, tail, 4);
    return bs_at_hand(file, access->remote, &access->footer, tail - size, size,
                      "the footer is larger than the file");
}

void bs_walk_arrow_file(const bs_span *file, bs_access *access, bs_list lists[BS_FORMAT_LISTS]) {
    bs_span span = bs_footer_before(file, access, "ARROW1");
    fb_table footer = fb_root(&span);
    walk state = {file, lists, file->stop - file->start, access, {0}, {0}};
    check_version(footer, 0);
    read_schema(&state, fb_child(footer, 1));
    if (access->remote) {
        expect_blocks(access, footer);
    }
    read_blocks(&state, footer, DICTIONARY_BLOCKS, DICTIONARY_MESSAGE);
    read_blocks(&state, footer, BATCH_BLOCKS, BATCH_MESSAGE);
}
