/* Rows that are wider than one message, which no fixture's are. */
#include "support/exchange.h"
#include "support/harness.h"

enum { OWNED = 2, GHOSTS = 3, WIDTH = 2 * DPP_MESSAGE_WIDTH + 3 };

static const int owners[GHOSTS] = {1, 0, 1};

/* It has the room that LAMMPS would give, and counts what is sent. */
typedef struct {
  double message[GHOSTS * DPP_MESSAGE_WIDTH];
  int doubles_sent;
} wire;

static void copy_to_ghosts(void *context, const dpp_columns *columns) {
  wire *self = context;
  self->doubles_sent += dpp_pack_owner_rows(columns, owners, GHOSTS, self->message);
  dpp_set_ghost_rows(columns, OWNED, GHOSTS, self->message);
}

static void add_to_owners(void *context, const dpp_columns *columns) {
  wire *self = context;
  self->doubles_sent += dpp_pack_ghost_rows(columns, OWNED, GHOSTS, self->message);
  dpp_add_to_owner_rows(columns, owners, GHOSTS, self->message);
}

/* There and back, an owner's row is added to itself once for each of its ghosts. */
TEST wide_rows_travel_whole(bool float32) {
  float floats[OWNED + GHOSTS][WIDTH] = {0};
  double doubles[OWNED + GHOSTS][WIDTH] = {0};
  for (int i = 0; i < OWNED; i++)
    for (int k = 0; k < WIDTH; k++) doubles[i][k] = floats[i][k] = (float)(1000 * i + k + 1);
  wire line = {0};
  dpp_host host = {
      .context = &line, .copy_to_ghosts = copy_to_ghosts, .add_to_owners = add_to_owners};
  const dpf_exchange exchange = dpp_exchange_through(&host);
  const dpf_features features = {float32 ? (void *)floats : doubles, WIDTH, float32};
  exchange.forward(exchange.context, &features);
  exchange.reverse(exchange.context, &features);
  for (int i = 0; i < OWNED; i++)
    for (int k = 0; k < WIDTH; k++)
      ASSERT(is_near((2 + i) * (1000 * i + k + 1), float32 ? floats[i][k] : doubles[i][k], 0));
  ASSERT_EQ_FMT(float32 ? GHOSTS * WIDTH + 1 : 2 * GHOSTS * WIDTH, line.doubles_sent, "%d");
  PASS();
}

SUITE(tests) {
  RUN_TEST1(wide_rows_travel_whole, true);
  RUN_TEST1(wide_rows_travel_whole, false);
}
