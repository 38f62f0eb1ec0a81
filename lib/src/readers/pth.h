/* The parts of the .pth reader.
 *
 * It takes the model from the attributes of the file's modules, which are what its code reads. The
 * training input that the file also holds may be absent or out of date, and is not used. */
#ifndef DPF_PTH_H
#define DPF_PTH_H

#include "parts.h"
#include "script.h"

/* pth_classes.c: refuses, by name, a module that is not of this class, or that has an attribute
 * which is unknown or turns on something that is not evaluated. */
bool dpf_pth_check(dpf_reading *file, const dpf_py *module, const char *class_name);

/* pth_net.c. Checks a NetworkCollection of `count` nets. */
bool dpf_pth_check_nets(dpf_reading *file, const dpf_py *collection, int count);
/* Reads one of them. A fitting net's last layer is linear, and all other layers have tanh. */
bool dpf_pth_read_net(dpf_script *script, const dpf_py *collection, int index, bool is_fitting,
                      dpf_net *net, bool *float32);

#endif
