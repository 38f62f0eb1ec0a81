/* Replaces, drops or repeats one value of a JSON text. */
#include <jansson.h>

#include "mutate.h"

/* A member of an object, or an item of an array. */
typedef struct {
  json_t *parent, *value;
  const char *key;
  size_t index;
} place;

/* An array offers only one of its items unless they are objects, or weights would be nearly all. */
static void pick_place(json_t *parent, size_t *count, place *picked) {
  place next = {.parent = parent};
  json_object_foreach(parent, next.key, next.value) {
    if (random_below(++*count) == 0) *picked = next;
    pick_place(next.value, count, picked);
  }
  const size_t size = json_array_size(parent), chosen = size ? random_below(size) : 0;
  json_array_foreach(parent, next.index, next.value) {
    if (next.index != chosen && !json_is_object(next.value)) continue;
    if (random_below(++*count) == 0) *picked = next;
    pick_place(next.value, count, picked);
  }
}

static place random_place(json_t *root) {
  place picked = {0};
  pick_place(root, &(size_t){0}, &picked);
  return picked;
}

static json_t *new_value(json_t *root, const json_t *old) {
  static const char *const edges[] = {
      "null", "true", "false", "0",      "1",          "2",    "3",  "-1",  "16384",   "2147483647",
      "0.0",  "-1.5", "1e308", "1e-320", "4294967297", "\"\"", "[]", "[0]", "[[0,1]]", "{}"};
  if (random_below(2))
    return json_loads(edges[random_below(COUNT_OF(edges))], JSON_DECODE_ANY, NULL);
  place other = random_place(root);
  for (int tries = 0; tries < 4 && json_typeof(other.value) != json_typeof(old); tries++)
    other = random_place(root);
  return json_deep_copy(other.value);
}

static void change_value(json_t *root, place at) {
  const size_t choice = random_below(8);
  if (choice == 0 && at.key) (void)json_object_del(at.parent, at.key);
  else if (at.key) (void)json_object_set_new(at.parent, at.key, new_value(root, at.value));
  else if (choice <= 1) (void)json_array_remove(at.parent, at.index);
  else if (choice <= 3) (void)json_array_append_new(at.parent, json_deep_copy(at.value));
  else (void)json_array_set_new(at.parent, at.index, new_value(root, at.value));
}

bool mutate_json(blob *self) {
  json_t *root = json_loadb((const char *)self->bytes, self->size, 0, NULL);
  const place at = random_place(root);
  if (at.value) change_value(root, at);
  char *text = at.value ? json_dumps(root, JSON_COMPACT) : NULL;
  if (text) splice(self, 0, self->size, text, strlen(text));
  free(text);
  json_decref(root);
  return at.value != NULL;
}
