#include "readers/pytorch/container/pickle.h"

#include <stddef.h>
#include <stdlib.h>
#include <string.h>

/* As Python's pickletools names them. */
enum {
  OP_MARK = '(',
  OP_EMPTY_TUPLE = ')',
  OP_STOP = '.',
  OP_BINFLOAT = 'G',
  OP_BININT = 'J',
  OP_BININT1 = 'K',
  OP_BININT2 = 'M',
  OP_NONE = 'N',
  OP_BINPERSID = 'Q',
  OP_REDUCE = 'R',
  OP_BINUNICODE = 'X',
  OP_EMPTY_LIST = ']',
  OP_APPEND = 'a',
  OP_BUILD = 'b',
  OP_GLOBAL = 'c',
  OP_APPENDS = 'e',
  OP_BINGET = 'h',
  OP_LONG_BINGET = 'j',
  OP_BINPUT = 'q',
  OP_LONG_BINPUT = 'r',
  OP_SETITEM = 's',
  OP_TUPLE = 't',
  OP_SETITEMS = 'u',
  OP_EMPTY_DICT = '}',
  OP_PROTO = 0x80,
  OP_NEWOBJ = 0x81,
  OP_TUPLE1 = 0x85,
  OP_TUPLE2 = 0x86,
  OP_TUPLE3 = 0x87,
  OP_NEWTRUE = 0x88,
  OP_NEWFALSE = 0x89,
  OP_LONG1 = 0x8a
};

struct dpf_pickle_block {
  struct dpf_pickle_block *earlier;
  max_align_t data[];
};

/* An opcode takes a byte and adds at most one value, so `size` entries are enough for the stack and
 * the memo. The functions below return false on any fault; the caller reports it. */
typedef struct {
  dpf_pickle *pickle;
  dpf_reading *file;
  const uint8_t *bytes;
  size_t size, at, depth;
  dpf_py **stack; /* NULL is a mark */
  dpf_py **memo;
} parser;

static void *take_memory(dpf_pickle *pickle, size_t size, dpf_reading *file) {
  struct dpf_pickle_block *block = dpf_allocate(file, 1, sizeof *block + size);
  if (!block) return NULL;
  block->earlier = pickle->blocks;
  pickle->blocks = block;
  return block->data;
}

dpf_py *dpf_pickle_make(dpf_pickle *pickle, dpf_py value, dpf_reading *file) {
  dpf_py *kept = take_memory(pickle, sizeof *kept, file);
  if (!value.text) value.text = "";
  if (kept) *kept = value;
  return kept;
}

/* Only the bytes of a NumPy scalar hold zeros, and nothing reads those. */
char *dpf_pickle_copy(dpf_pickle *pickle, const void *text, size_t length, dpf_reading *file) {
  char *copy = take_memory(pickle, length + 1, file);
  for (size_t at = 0; copy && at < length; at++) {
    copy[at] = ((const char *)text)[at];
    if (copy[at] == '\0') copy[at] = '?';
  }
  return copy;
}

bool dpf_pickle_append(dpf_pickle *pickle, dpf_py *container, dpf_py *const *items, size_t count,
                       dpf_reading *file) {
  const size_t total = container->count + count;
  if (total > container->capacity) {
    dpf_py **larger = take_memory(pickle, (total + container->count) * sizeof(dpf_py *), file);
    if (!larger) return false;
    for (size_t i = 0; i < container->count; i++) larger[i] = container->items[i];
    container->items = larger;
    container->capacity = total + container->count;
  }
  for (size_t i = 0; i < count; i++) container->items[container->count++] = items[i];
  return true;
}

/* Little-endian, with no sign. */
static bool take_number(parser *self, size_t width, uint64_t *number) {
  if (width > sizeof *number || width > self->size - self->at) return false;
  *number = 0;
  for (size_t b = 0; b < width; b++) *number |= (uint64_t)self->bytes[self->at++] << 8 * b;
  return true;
}

static char *take_text(parser *self, uint64_t length) {
  if (length > self->size - self->at) return NULL;
  self->at += length;
  return dpf_pickle_copy(self->pickle, self->bytes + self->at - length, length, self->file);
}

static bool push(parser *self, dpf_py value) {
  dpf_py *kept = dpf_pickle_make(self->pickle, value, self->file);
  if (kept) self->stack[self->depth++] = kept;
  return kept != NULL;
}

static dpf_py *top(const parser *self, dpf_py_kind kind) {
  dpf_py *value = self->depth > 0 ? self->stack[self->depth - 1] : NULL;
  return value && value->kind == kind ? value : NULL;
}

static dpf_py *pop(parser *self, dpf_py_kind kind) {
  dpf_py *value = top(self, kind);
  if (value) self->depth--;
  return value;
}

static bool pop_items(parser *self, size_t count, dpf_py *list) {
  if (count > self->depth) return false;
  self->depth -= count;
  *list = (dpf_py){DPF_PY_LIST, .count = count,
                   .items = take_memory(self->pickle, count * sizeof(dpf_py *), self->file)};
  if (!list->items) return false;
  for (size_t i = 0; i < count; i++) {
    list->items[i] = self->stack[self->depth + i];
    if (!list->items[i]) return false;
  }
  return true;
}

static bool pop_to_mark(parser *self, dpf_py *list) {
  size_t count = 0;
  while (count < self->depth && self->stack[self->depth - 1 - count]) count++;
  if (count == self->depth || !pop_items(self, count, list)) return false;
  self->depth--;
  return true;
}

static bool extend(parser *self, dpf_py_kind kind, const dpf_py *contents) {
  dpf_py *container = top(self, kind);
  return container && (kind == DPF_PY_LIST || contents->count % 2 == 0) &&
         dpf_pickle_append(self->pickle, container, contents->items, contents->count, self->file);
}

/* Only a module's state is of use, and not that of a state_dict or of a NumPy type. */
static bool set_state(parser *self) {
  dpf_py *state = self->depth > 0 ? self->stack[--self->depth] : NULL;
  dpf_py *module = top(self, DPF_PY_OBJECT);
  if (!module) return state && (top(self, DPF_PY_DICT) || top(self, DPF_PY_CALL));
  if (!state || state->kind != DPF_PY_DICT || module->count > 0) return false;
  module->count = state->count;
  module->items = state->items;
  return true;
}

static bool push_integer(parser *self, size_t width, bool is_signed) {
  uint64_t bits;
  if (!take_number(self, width, &bits)) return false;
  if (is_signed && width > 0 && width < sizeof bits && bits >> (8 * width - 1))
    bits |= UINT64_MAX << 8 * width;
  return push(self,
              (dpf_py){DPF_PY_INTEGER, .integer = (int64_t)bits, .number = (double)(int64_t)bits});
}

static bool push_float(parser *self) {
  uint64_t bits;
  if (!take_number(self, sizeof bits, &bits)) return false;
  bits = __builtin_bswap64(bits);
  dpf_py value = {.kind = DPF_PY_FLOAT};
  memcpy(&value.number, &bits, sizeof bits);
  return push(self, value);
}

static bool push_text(parser *self) {
  uint64_t length;
  const char *text = take_number(self, 4, &length) ? take_text(self, length) : NULL;
  return text && push(self, (dpf_py){DPF_PY_TEXT, .text = text});
}

/* The module and the name are a line each. */
static bool push_name(parser *self) {
  size_t length = 0;
  for (int lines = 0; lines < 2; length++) {
    if (length == self->size - self->at) return false;
    lines += self->bytes[self->at + length] == '\n';
  }
  char *name = take_text(self, length);
  if (!name) return false;
  name[strcspn(name, "\n")] = '.';
  name[length - 1] = '\0';
  const bool known = strstr(name, "__torch__.") == name || strstr(name, "torch.") == name ||
                     strstr(name, "numpy.") == name ||
                     dpf_is_one_of(name, "collections.OrderedDict _codecs.encode");
  if (!known)
    return DPF_CORRUPT(self->file, "its pickle names '%.120s', which is no part of a model", name);
  return push(self, (dpf_py){DPF_PY_NAME, .text = name});
}

static bool push_request(parser *self, dpf_py_kind kind) {
  const dpf_py *arguments = pop(self, DPF_PY_LIST), *name = pop(self, DPF_PY_NAME);
  if (!arguments || !name || (kind == DPF_PY_OBJECT && arguments->count > 0)) return false;
  if (arguments->count == 0 && strcmp(name->text, "collections.OrderedDict") == 0)
    return push(self, (dpf_py){.kind = DPF_PY_DICT});
  return push(self, (dpf_py){kind, .text = name->text, .count = arguments->count,
                             .items = arguments->items});
}

static bool remember(parser *self, size_t width) {
  uint64_t index;
  if (!take_number(self, width, &index) || index >= self->size || self->depth == 0) return false;
  self->memo[index] = self->stack[self->depth - 1];
  return self->memo[index] != NULL;
}

static bool recall(parser *self, size_t width) {
  uint64_t index;
  if (!take_number(self, width, &index) || index >= self->size || !self->memo[index]) return false;
  self->stack[self->depth++] = self->memo[index];
  return true;
}

static bool step(parser *self, int opcode) {
  uint64_t number;
  dpf_py list;
  switch (opcode) {
    case OP_PROTO:
      return take_number(self, 1, &number) && number == 2;
    case OP_MARK:
      self->stack[self->depth++] = NULL;
      return true;
    case OP_NONE:
      return push(self, (dpf_py){.kind = DPF_PY_NONE});
    case OP_NEWFALSE:
      return push(self, (dpf_py){.kind = DPF_PY_INTEGER});
    case OP_NEWTRUE:
      return push(self, (dpf_py){DPF_PY_INTEGER, .integer = 1, .number = 1});
    case OP_BININT1:
      return push_integer(self, 1, false);
    case OP_BININT2:
      return push_integer(self, 2, false);
    case OP_BININT:
      return push_integer(self, 4, true);
    case OP_LONG1:
      return take_number(self, 1, &number) && push_integer(self, number, true);
    case OP_BINFLOAT:
      return push_float(self);
    case OP_BINUNICODE:
      return push_text(self);
    case OP_GLOBAL:
      return push_name(self);
    case OP_EMPTY_TUPLE:
    case OP_EMPTY_LIST:
      return push(self, (dpf_py){.kind = DPF_PY_LIST});
    case OP_EMPTY_DICT:
      return push(self, (dpf_py){.kind = DPF_PY_DICT});
    case OP_TUPLE1:
    case OP_TUPLE2:
    case OP_TUPLE3:
      return pop_items(self, opcode - OP_TUPLE1 + 1, &list) && push(self, list);
    case OP_TUPLE:
      return pop_to_mark(self, &list) && push(self, list);
    case OP_APPEND:
      return pop_items(self, 1, &list) && extend(self, DPF_PY_LIST, &list);
    case OP_SETITEM:
      return pop_items(self, 2, &list) && extend(self, DPF_PY_DICT, &list);
    case OP_APPENDS:
      return pop_to_mark(self, &list) && extend(self, DPF_PY_LIST, &list);
    case OP_SETITEMS:
      return pop_to_mark(self, &list) && extend(self, DPF_PY_DICT, &list);
    case OP_BUILD:
      return set_state(self);
    case OP_REDUCE:
      return push_request(self, DPF_PY_CALL);
    case OP_NEWOBJ:
      return push_request(self, DPF_PY_OBJECT);
    case OP_BINPERSID:
      return top(self, DPF_PY_LIST) != NULL; /* the ID stands for its object */
    case OP_BINPUT:
      return remember(self, 1);
    case OP_LONG_BINPUT:
      return remember(self, 4);
    case OP_BINGET:
      return recall(self, 1);
    case OP_LONG_BINGET:
      return recall(self, 4);
    default:
      return DPF_CORRUPT(self->file, "its pickle has the unknown opcode 0x%02x", opcode);
  }
}

/* In a checkpoint, the stack then holds a dict, a mark, "model", its value, and this key. */
static bool is_at_optimizer(const parser *self) {
  const dpf_py *key = top(self, DPF_PY_TEXT);
  return self->depth == 5 && key && !self->stack[1] && self->stack[2] &&
         strcmp(self->stack[2]->text, "model") == 0 && strcmp(key->text, "optimizer") == 0;
}

static bool parse(parser *self) {
  while (self->at < self->size && self->bytes[self->at] != OP_STOP) {
    if (!step(self, self->bytes[self->at++])) return false;
    if (!is_at_optimizer(self)) continue;
    self->depth--;
    self->at = self->size - 1;
    if (!step(self, OP_SETITEMS)) return false;
    break;
  }
  self->pickle->root = self->stack[0];
  return self->at + 1 == self->size && self->depth == 1 && self->pickle->root;
}

bool dpf_pickle_parse(dpf_pickle *pickle, const uint8_t *bytes, size_t size, dpf_reading *file) {
  *pickle = (dpf_pickle){0};
  parser self = {pickle,
                 file,
                 bytes,
                 size,
                 .stack = dpf_allocate(file, size + 1, sizeof(dpf_py *)),
                 .memo = dpf_allocate(file, size, sizeof(dpf_py *))};
  const bool ok = self.stack && self.memo && parse(&self);
  free(self.stack);
  free(self.memo);
  return ok || DPF_CORRUPT(file, "its pickle makes no sense at byte %zu", self.at);
}

void dpf_pickle_free(dpf_pickle *pickle) {
  while (pickle->blocks) {
    struct dpf_pickle_block *block = pickle->blocks;
    pickle->blocks = block->earlier;
    free(block);
  }
}
