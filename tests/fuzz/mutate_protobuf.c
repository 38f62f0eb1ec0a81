/* Changes one field of a protocol buffer, at any depth, and mends the lengths around it. */
#include "mutate.h"

enum { MOST_DEPTH = 8, VARINT = 0, FIXED64 = 1, DELIMITED = 2, FIXED32 = 5 };

typedef struct {
  uint64_t tag;
  size_t start, content, end; /* the content is what follows the tag and any length */
} field;

static bool read_varint(const blob *file, size_t *at, size_t end, uint64_t *value) {
  *value = 0;
  for (int shift = 0; shift < 64 && *at < end; shift += 7) {
    *value |= (uint64_t)(file->bytes[*at] & 0x7f) << shift;
    if (file->bytes[(*at)++] < 0x80) return true;
  }
  return false;
}

static size_t write_varint(uint8_t *to, uint64_t value) {
  size_t size = 0;
  for (; value >= 0x80; value >>= 7) to[size++] = (uint8_t)(value | 0x80);
  to[size] = (uint8_t)value;
  return size + 1;
}

static bool read_field(const blob *file, size_t at, size_t end, field *found) {
  found->start = at;
  if (!read_varint(file, &at, end, &found->tag) || found->tag < 8) return false;
  const int type = (int)(found->tag & 7);
  uint64_t number, size = type == FIXED64 ? 8 : type == FIXED32 ? 4 : 0;
  if (type == DELIMITED && !read_varint(file, &at, end, &size)) return false;
  found->content = at;
  if (type == VARINT && !read_varint(file, &at, end, &number)) return false;
  found->end = at + size;
  return size <= end - at && (type <= DELIMITED || type == FIXED32);
}

/* A random field within `parent`, with this tag unless that is 0. */
static bool pick_field(const blob *file, const field *parent, uint64_t tag, field *picked) {
  size_t count = 0;
  field next;
  for (size_t at = parent->content; at < parent->end; at = next.end) {
    if (!read_field(file, at, parent->end, &next)) return false;
    if ((tag == 0 || next.tag == tag) && random_below(++count) == 0) *picked = next;
  }
  return count > 0;
}

/* Another field that the same tags lead to, such as another node's input or op. */
static bool pick_cousin(const blob *file, const field *path, int depth, field *cousin) {
  *cousin = path[0];
  for (int d = 1; d <= depth; d++) {
    const field parent = *cousin;
    if (!pick_field(file, &parent, path[d].tag, cousin)) return false;
  }
  return true;
}

static void set_length(blob *file, const field *of, size_t length) {
  uint8_t head[20];
  size_t size = write_varint(head, of->tag);
  size += write_varint(head + size, length);
  splice(file, of->start, of->content - of->start, head, size);
}

static void change_value(blob *file, const field *leaf) {
  static const int64_t edges[] = {
      0,         1,        2,       3,       4,         7,         128,
      -1,        -2,       1 << 14, 1 << 20, INT32_MAX, INT32_MIN, (int64_t)1 << 32,
      INT64_MAX, INT64_MIN};
  const size_t size = leaf->end - leaf->content;
  const bool delimited = (leaf->tag & 7) == DELIMITED;
  blob value = {malloc(size + 16), size, delimited && random_below(2) ? size + 16 : size};
  if (!value.bytes) abort();
  memcpy(value.bytes, file->bytes + leaf->content, size);
  if ((leaf->tag & 7) == VARINT)
    value.size = write_varint(value.bytes, edges[random_below(COUNT_OF(edges))]);
  else if (value.capacity > 0) mutate_bytes(&value);
  if (value.capacity == size && (leaf->tag & 7) != VARINT) value.size = size;
  splice(file, leaf->content, size, value.bytes, value.size);
  if (delimited) set_length(file, leaf, value.size);
  free(value.bytes);
}

static void change_field(blob *file, const field *path, int depth, bool is_leaf) {
  const field *old = &path[depth];
  const size_t old_size = old->end - old->start, choice = random_below(is_leaf ? 8 : 4);
  field cousin;
  if (choice == 0) splice(file, old->start, old_size, "", 0);
  else if (choice >= 4 || !pick_cousin(file, path, depth, &cousin)) change_value(file, old);
  else
    splice(file, old->start, choice == 1 ? 0 : old_size, file->bytes + cousin.start,
           cousin.end - cousin.start);
}

bool mutate_protobuf(blob *self) {
  field path[MOST_DEPTH + 1] = {{.tag = DELIMITED, .end = self->size}};
  int depth = 0;
  bool is_leaf = false;
  while (!is_leaf && depth < MOST_DEPTH && (depth == 0 || random_below(10) > 0)) {
    is_leaf =
        (path[depth].tag & 7) != DELIMITED || !pick_field(self, &path[depth], 0, &path[depth + 1]);
    depth += !is_leaf;
  }
  if (depth == 0) return false;
  const size_t old_size = self->size;
  change_field(self, path, depth, is_leaf);
  for (int d = depth - 1; d > 0; d--)
    set_length(self, &path[d], path[d].end - path[d].content + self->size - old_size);
  return true;
}
