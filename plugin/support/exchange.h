/* The features of a model that passes messages, on their way between owners and ghosts. */
#ifndef DPP_SUPPORT_EXCHANGE_H
#define DPP_SUPPORT_EXCHANGE_H

#include "support/host.h"

/* The doubles that a message has for each atom. That is a whole row of the pretrained DPA-2 and
 * DPA-3 models; wider rows take several messages. */
enum { DPP_MESSAGE_WIDTH = 128 };

/* `host` must outlive the result. */
dpf_exchange dpp_exchange_through(dpp_host *host);

/* The halves of one message of copy_to_ghosts, and of one of add_to_owners. Rows lie end to end, so
 * floats take half the room. Packing returns the number of doubles. */
int dpp_pack_owner_rows(const dpp_columns *columns, const int *owners, int count, double *message);
void dpp_set_ghost_rows(const dpp_columns *columns, int first, int count, const double *message);
int dpp_pack_ghost_rows(const dpp_columns *columns, int first, int count, double *message);
void dpp_add_to_owner_rows(const dpp_columns *columns, const int *owners, int count,
                           const double *message);

#endif
