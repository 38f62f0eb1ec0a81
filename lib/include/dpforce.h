/* dpforce: Deep Potential models on the GPU and the CPU. Units are eV and angstrom.
 *
 * Most programs need only the first five sections: load a model, create an engine, and call
 * dpf_evaluate_cell or dpf_evaluate_batch.
 *
 * Start each struct as zeros, with an initialiser, and set the fields that you need. Later versions
 * take new fields out of `reserved`, and zero there means what this version does.
 *
 * The library never prints or exits. A call that can fail returns a status, and says why in the
 * caller's dpf_error. The caller owns every array that it passes. One thread at a time may use an
 * engine or a formatter; models may be shared. */
#ifndef DPFORCE_H
#define DPFORCE_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

typedef enum {
  DPF_OK,
  DPF_ERROR_ARGUMENT,
  DPF_ERROR_FILE,        /* unreadable, corrupt or self-contradictory */
  DPF_ERROR_UNSUPPORTED, /* a valid model that cannot be evaluated exactly */
  DPF_ERROR_MEMORY,
  DPF_ERROR_DEVICE,
  DPF_ERROR_NUMERIC,    /* coincident atoms, or a position or force that is not finite */
  DPF_ERROR_OTHER_RANK, /* with a dpf_exchange: the call has failed there, and that rank says why */
  DPF_ERROR_INTERRUPTED /* a batch's `progress` has returned false */
} dpf_status;

typedef struct {
  char message[512];
} dpf_error;

/* ---- Models ---- */

typedef struct dpf_model dpf_model;

#define DPF_MAX_TYPES 127
#define DPF_MAX_PARTS 8

/* A descriptor, or one part of a hybrid. */
typedef struct {
  const char *kind;
  const int *sel;  /* [type_count] neighbors kept of each type */
  bool shares_sel; /* as in DPA-1: each sel is one number, for all types together */
  double rcut, rcut_smth;
  int attention_layers;
  uint64_t reserved[8];
} dpf_part_info;

/* What a DPLR model adds to its short-range energy: the reciprocal part of an Ewald sum over the
 * atoms, and over a Wannier site for each atom that `dipole` selects, at its position + its dipole.
 */
typedef struct {
  const dpf_model *dipole;
  const double *atom_charges, *site_charges; /* [type_count], in e */
  double ewald_beta, ewald_h;                /* 1/A, and the grid's spacing in A */
  uint64_t reserved[8];
} dpf_long_range;

/* The pointers live as long as the model. */
/* NOLINTNEXTLINE(clang-analyzer-optin.performance.Padding): released fields cannot move */
typedef struct {
  const char *kind; /* such as "se_e2_a", or "se_e2_a + se_e3 + short-range table" */
  int type_count;
  const char *const *type_names; /* NULL if the file has no type map */
  const int *sel;                /* these three are of the part with the largest cutoff */
  double rcut, rcut_smth;
  int fparam_count, aparam_count;
  bool float32;                 /* some net is stored in single precision */
  const double *default_fparam; /* [fparam_count], or NULL if the file has none */
  int part_count;
  const dpf_part_info *parts;
  bool jumps_at_cutoff;              /* the energy does, so dynamics cannot conserve it */
  const double *default_charge_spin; /* [2], or NULL if the file has none */
  bool takes_charge_spin;
  bool passes_messages; /* as DPA-2 and DPA-3 do: ghosts then need `owners` or `exchange` */
  const char *head;     /* the one that was read from a multi-task checkpoint, or NULL */
  int tensor_size;      /* 3 for dipoles and 9 for polarizabilities; 0 for an energy model */
  const bool *sel_type; /* [type_count]: the types that have such a tensor; or NULL */
  const dpf_long_range *long_range; /* NULL unless it is a DPLR model */
  uint64_t reserved[10];
} dpf_model_info;

typedef struct {
  const char *path;  /* with `bytes`, it only stands for the file in messages */
  const void *bytes; /* NULL, or the file's `size` bytes */
  size_t size;
  const char *head; /* of a multi-task checkpoint, or NULL; other files ignore it */
  /* Without this a DPLR model is refused, since dpf_evaluate gives only its short-range part. */
  bool allow_long_range;
  uint64_t reserved[14];
} dpf_load_options;

dpf_status dpf_model_load(const char *path, dpf_model **model, dpf_error *error);
/* The same from a file's bytes. `name` stands for the file in messages. */
dpf_status dpf_model_parse(const void *bytes, size_t size, const char *name, dpf_model **model,
                           dpf_error *error);
/* Either of those, with room for choices. */
dpf_status dpf_model_load_with(const dpf_load_options *options, dpf_model **model,
                               dpf_error *error);
dpf_model_info dpf_model_describe(const dpf_model *model);
void dpf_model_free(dpf_model *model);

/* ---- Engines ---- */

typedef struct dpf_engine dpf_engine;
typedef struct dpf_stage_times dpf_stage_times;

typedef enum { DPF_DEVICE_AUTO, DPF_DEVICE_CPU, DPF_DEVICE_GPU, DPF_DEVICE_REFERENCE } dpf_device;
typedef enum { DPF_PRECISION_MODEL, DPF_PRECISION_DOUBLE, DPF_PRECISION_MIXED } dpf_precision;

/* All zeros gives the defaults. */
typedef struct {
  dpf_device device;
  dpf_precision precision;
  int gpu_slot; /* this process's place on its node; it takes GPU gpu_slot % the number of GPUs */
  void *stream; /* a cudaStream_t whose earlier work each call waits for, or NULL */
  /* The caller's type t is the model's type type_map[t]. An atom mapped to -1 is neither a center
   * nor a neighbor. Without a map the caller uses the model's types. */
  const int *type_map;
  int type_map_size;
  dpf_stage_times *stage_times; /* NULL, or each call adds to it, and is slower for that */
  /* On the CPU. With 0, OMP_NUM_THREADS decides, or else DP_INTRA_OP_PARALLELISM_THREADS, or it
   * is 1. */
  int threads;
  /* Message passing keeps every layer for the way back while that takes at most this many bytes.
   * Past that it computes layers again, with the same result. 0 lets the device decide. */
  size_t storing_limit;
  uint64_t reserved[15];
} dpf_engine_options;

/* The strings live as long as the engine. */
typedef struct {
  dpf_device device;       /* never DPF_DEVICE_AUTO */
  dpf_precision precision; /* never DPF_PRECISION_MODEL */
  const char *hardware;    /* such as "GPU 0, NVIDIA H100" or "CPU (no GPU found)" */
  int gpu, gpu_count;      /* the GPU in use, and how many are visible; 0 of 0 on the CPU */
  int fp32_to_fp64_ratio;  /* of that GPU's peak rates, such as 2 or 64; 0 on the CPU */
  uint64_t gpu_uuid[2];    /* its 16 bytes, which are the same in every process; 0 on the CPU */
  uint64_t reserved[5];
} dpf_engine_info;

/* The models must outlive the engine, and number their types alike. They share candidates. */
dpf_status dpf_engine_create(const dpf_model *const *models, int model_count,
                             const dpf_engine_options *options, dpf_engine **engine,
                             dpf_error *error);
dpf_engine_info dpf_engine_describe(const dpf_engine *engine, int model);
void dpf_engine_free(dpf_engine *engine);

/* ---- Results ---- */

#define DPF_CLOSE_DISTANCE 0.5 /* A: well inside the shortest chemical bond */

/* Virials are W[a][b] = sum over centers i and neighbors j of (r_j - r_i)_a (-dE_i/dr_j)_b,
 * and all of a term goes to atom j. */
typedef struct {
  double *forces; /* [count][3]: force_scale times the force is added */
  double force_scale;
  double *atom_energies; /* [owned_count] or NULL; overwritten */
  double *atom_virials;  /* [count][3][3] or NULL; overwritten */
  bool want_virial;

  double energy;
  double virial[3][3]; /* if want_virial */

  /* Diagnostics, which a program may ignore unless it keeps candidates with a skin. */
  int sel_needed[DPF_MAX_TYPES]; /* by model type: the most neighbors seen, if past sel; else 0 */
  bool moved_past_half_skin;     /* with DPF_ATOMS_MOVED: an owned atom has, since DPF_ATOMS_NEW */
  int shared_sel_needed;         /* as sel_needed, where all types share one sel */
  double closest_distance; /* from a center to a neighbor, if under DPF_CLOSE_DISTANCE; else 0 */
  int closest_centre;      /* then that center's index */

  bool allow_zero_scale;    /* an input. Without it, a force_scale of 0 counts as one left unset. */
  double *atom_tensors;     /* [owned_count][tensor_size] or NULL; overwritten */
  double *fparam_gradients; /* [owned_count][fparam_count] or NULL: of each atom's energy */
  uint64_t reserved[14];
} dpf_result;

/* ---- Energies and forces, from positions and a cell ---- */

/* What has happened to the atoms since the engine's last call. Moved atoms may change type. */
typedef enum {
  DPF_ATOMS_NEW,   /* anything. Only these calls take new IDs and a new list, or find candidates. */
  DPF_ATOMS_MOVED, /* the same atoms, IDs and list, which must be passed and are read again */
  DPF_ATOMS_SAME   /* as that, with the same positions and types too: for the next model in turn */
} dpf_change;

typedef struct {
  int count;
  const double *positions;   /* [count][3]; they may lie outside the cell */
  const int *types;          /* [count] */
  double vectors[3][3];      /* lattice vectors, a row each; zeros where there is no period */
  bool on_device;            /* every array of the call but fparam is in GPU memory, outputs too */
  dpf_change change;         /* only DPF_ATOMS_NEW may change the vectors or the skin */
  double skin;               /* neighbor candidates reach this far past the cutoff */
  const double *fparam;      /* [fparam_count]; NULL for the default */
  const double *aparam;      /* [count][aparam_count] */
  const double *charge_spin; /* as fparam: the total charge and the spin multiplicity */
  /* [count][tensor_size] or NULL. A tensor model's "energy" is the sum of these times its tensors,
   * and has forces and virials like any other. Without them, that is zero and takes no time. */
  const double *tensor_weights;
  uint64_t reserved[14];
} dpf_cell;

/* Makes the periodic images, and adds their forces and virials to their atoms': the result's arrays
 * have `count` rows. An error names an atom by its index.
 *
 * Returns when the results are complete. After a failure the output arrays hold nothing of use,
 * and the next call must be DPF_ATOMS_NEW. */
dpf_status dpf_evaluate_cell(dpf_engine *engine, int model, const dpf_cell *cell,
                             dpf_result *result, dpf_error *error);

/* ---- Many frames in one call ---- */

/* The frames may differ in everything. An array by atom holds the first frame's atoms, then the
 * second's, and so on. All arrays are in host memory. */
typedef struct {
  int frame_count;
  const int *counts;         /* [frame_count] each frame's atoms; it may have none */
  const double *positions;   /* [atoms][3]; they may lie outside the cell */
  const int *types;          /* [atoms] */
  const double *vectors;     /* [frame_count][3][3] as in dpf_cell; NULL if none has a period */
  const double *fparam;      /* [frame_count][fparam_count]; NULL for the default */
  const double *aparam;      /* [atoms][aparam_count] */
  const double *charge_spin; /* [frame_count][2] as in dpf_cell; NULL for the default */
  /* For a caller that steps one frame, such as 1 A. The engine may then keep candidates this far
   * past the cutoff, and sees by itself when they no longer serve. Any batch may follow any other.
   */
  double skin;
  /* NULL, or it is called on the caller's thread between groups of frames. False ends the call. It
   * must not use the engine. */
  bool (*progress)(void *context, int frames_done);
  void *context;
  int model_count; /* only so many of the engine's models run, from the first; 0 for all */
  uint64_t reserved[15];
} dpf_frame_batch;

/* Every array is overwritten, and any may be NULL. */
typedef struct {
  double *energies;      /* [frame_count] */
  double *forces;        /* [atoms][3] */
  double *virials;       /* [frame_count][3][3] */
  double *atom_energies; /* [atoms] */
  double *atom_virials;  /* [atoms][3][3] */

  /* The first frames' results are complete even after a failure. If a frame caused that, it is the
   * next one. */
  int frames_done;
  int sel_needed[DPF_MAX_TYPES]; /* these two as in dpf_result, over all frames */
  int shared_sel_needed;
  bool has_close_pair; /* some frame has one under DPF_CLOSE_DISTANCE */
  uint64_t reserved[16];
} dpf_batch_result;

/* `results` has an entry for each model that runs. A frame gets what dpf_evaluate_cell would
 * give it, within the tolerances. An error names the first bad frame, and an atom by its index in
 * that frame; both count from 0. The engine's memory does not grow with the number of frames.
 *
 * A DPLR model's long-range part is added, which has no energies or virials by atom.
 *
 * The next dpf_evaluate_cell or dpf_evaluate must be DPF_ATOMS_NEW. */
dpf_status dpf_evaluate_batch(dpf_engine *engine, const dpf_frame_batch *batch,
                              dpf_batch_result *results, dpf_error *error);

/* ---- For a program that has ghost atoms of its own ---- */

/* A full neighbor list, laid out as in LAMMPS. Rows may be of any length, in any order. */
typedef struct {
  int centre_count;
  const int *centres;     /* [centre_count] indices of owned atoms */
  const int *row_lengths; /* by atom index */
  const int *const *rows; /* by atom index */
  int flag_bits;          /* bits of an entry that are not part of the index */
} dpf_list;

/* Owned atoms come first. The rest are ghosts: periodic images and other ranks' atoms. */
typedef struct {
  int owned_count, count;
  const void *positions; /* [count][3] double, or float where a formatter was made for that */
  const int *types;      /* [count] */
  const void *ids;       /* [count] or NULL; they break ties at `sel` and name atoms in errors */
  int id_size;           /* 4 or 8 bytes */
  const dpf_list *list;
  bool on_device; /* every array of the call, outputs and the list's too, is in GPU memory */
  uint64_t reserved[16];
} dpf_atoms;

typedef struct {
  const void *start;
  size_t bytes;
} dpf_allocation;

#define DPF_MAX_LOCKABLE 6

/* [count][width] numbers in host memory, a row for each owned atom and ghost. */
typedef struct {
  void *values;
  int width;
  bool float32; /* they are float, not double */
} dpf_features;

/* How the ranks of a program pass messages. Every rank makes the same calls in the same order, with
 * or without atoms. */
typedef struct {
  void *context;
  void (*forward)(void *context, const dpf_features *features); /* owners' rows to their ghosts */
  void (*reverse)(void *context, const dpf_features *features); /* adds ghosts' rows to owners' */
  int (*maximum)(void *context, int value);                     /* over all ranks */
} dpf_exchange;

typedef enum { DPF_ANY_MOLECULES, DPF_IN_MOLECULE, DPF_BETWEEN_MOLECULES } dpf_molecule_rule;

/* Excludes each pair with one atom in a group of `first`, and the other in a group of `second`. */
typedef struct {
  int first, second; /* a bit for each group */
  dpf_molecule_rule molecules;
} dpf_group_rule;

/* Pairs of atoms that are never neighbors, as under LAMMPS's neigh_modify exclude. */
typedef struct {
  const bool *type_pairs; /* NULL, or a symmetric square with a row for each caller's type */
  int rule_count;
  const dpf_group_rule *rules;
  const int *groups;     /* [count], with rules: a bit for each group that the atom is in */
  const void *molecules; /* [count] numbers of id_size bytes, where a rule needs them */
  uint64_t reserved[8];
} dpf_exclusions;

typedef struct {
  /* With no list, each owned atom is a center, and the engine finds its candidates. */
  dpf_atoms atoms;
  dpf_change change;
  double skin; /* candidates reach this far past the cutoff; only DPF_ATOMS_NEW may raise it */
  const double *fparam; /* [fparam_count], always in host memory; NULL for the default */
  const double *aparam; /* [owned_count][aparam_count] */
  dpf_allocation lockable[DPF_MAX_LOCKABLE]; /* optional: see "Tuning" below */
  const double *charge_spin;                 /* as in dpf_cell */
  /* For a model that passes messages, one of these. `owners` is [count]: the owned atom that each
   * atom is, or is an image of. Only DPF_ATOMS_NEW may change it. */
  const int *owners;
  const dpf_exchange *exchange;
  const double *tensor_weights; /* [owned_count][tensor_size], as in dpf_cell */
  /* NULL, or for atoms in host memory with no list. Pass them in each call; they are applied when
   * candidates are found, so only DPF_ATOMS_NEW may change which pairs they exclude. */
  const dpf_exclusions *exclusions;
  uint64_t reserved[11];
} dpf_frame;

/* As dpf_evaluate_cell, but the ghosts' forces and virials stay in their own rows. */
dpf_status dpf_evaluate(dpf_engine *engine, int model, const dpf_frame *frame, dpf_result *result,
                        dpf_error *error);

/* ---- Tuning ---- */

/* An engine builds tables for the types that it meets. This builds them now, for the earlier types
 * and those that are `used`, so that ranks can all have the same. `used` has an entry for each of
 * the caller's types. If that adds a type, the next call must be DPF_ATOMS_NEW. */
dpf_status dpf_engine_use_types(dpf_engine *engine, const bool *used, dpf_error *error);

/* A frame's `lockable` names long-lived host allocations that the call's arrays may lie in. A GPU
 * may page-lock them to skip a copy, until a call has another entry in their place. Call this if
 * one was replaced by another of the same address and size. */
void dpf_engine_unlock_arrays(dpf_engine *engine);

/* Where a GPU's time goes: seconds in each stage, summed over calls. */
struct dpf_stage_times {
  int count;
  const char *names[24];
  double seconds[24];
};

/* ---- The reciprocal part of an Ewald sum, on a mesh on the GPU ---- */

/* It is LAMMPS's PPPM with `diff ik`, less the self energy and a net charge's background. */
typedef struct dpf_mesh dpf_mesh;

#define DPF_MAX_MESH_ORDER 7

typedef struct {
  int gpu_slot; /* as in dpf_engine_options */
  int size[3];  /* points along each lattice vector */
  int order;    /* a charge reaches this many of them: at least 2, and 5 in LAMMPS by default */
  uint64_t reserved[8];
} dpf_mesh_options;

/* In host memory, and in any units that agree with each other. */
typedef struct {
  int count;
  const double *positions;         /* [count][3]; they may lie outside the cell */
  const double *charges;           /* [count] */
  double origin[3], vectors[3][3]; /* a point of the mesh, and lattice vectors, a row each */
  double beta;                     /* the splitting parameter, an inverse length */
  double coulomb_constant;         /* 14.399645 for eV, A and e */
  uint64_t reserved[8];
} dpf_charges;

typedef struct {
  double *forces; /* [count][3]; added to */
  double energy, virial[3][3];
  uint64_t reserved[8];
} dpf_mesh_result;

/* Opens cuFFT, and returns DPF_ERROR_UNSUPPORTED if the system's loader does not find it. */
dpf_status dpf_mesh_create(const dpf_mesh_options *options, dpf_mesh **mesh, dpf_error *error);
dpf_status dpf_mesh_sum(dpf_mesh *mesh, const dpf_charges *charges, dpf_mesh_result *result,
                        dpf_error *error);
void dpf_mesh_free(dpf_mesh *mesh);

/* ---- The neighbor formatter, which needs no model ---- */

/* A key holds, from its top bit down, a neighbor's type, squared distance and index. */
typedef uint64_t dpf_key;
#define DPF_KEY_TYPE_BITS 7
#define DPF_KEY_DISTANCE_BITS 26
#define DPF_KEY_INDEX_BITS 31
#define DPF_KEY_INDEX(key) ((int)((key) & ((UINT64_C(1) << DPF_KEY_INDEX_BITS) - 1)))
#define DPF_KEY_TYPE(key) ((int)((key) >> (64 - DPF_KEY_TYPE_BITS)))
#define DPF_KEY_EMPTY UINT64_MAX

typedef struct dpf_formatter dpf_formatter;

typedef struct {
  dpf_device device; /* DPF_DEVICE_CPU or DPF_DEVICE_GPU */
  int gpu_slot;      /* as in dpf_engine_options */
  void *stream;
  bool float32; /* positions, environment and derivative are float, not double */
  int type_count;
  const int *sel; /* [type_count] */
  double rcut, rcut_smth;
  uint64_t reserved[8];
} dpf_formatter_options;

/* Each center has sum(sel) slots: sel[0] for type 0, and so on, nearest first. With d the vector
 * to a neighbor, r its length and s = switch(r) / r, its environment is (s, s d / r). */
typedef struct {
  dpf_key *keys;     /* [centre_count][slots]; DPF_KEY_EMPTY in empty slots */
  void *environment; /* [centre_count][slots][4] or NULL; zero in empty slots */
  void *derivative;  /* [centre_count][slots][4][3] or NULL: of the environment, by d */
} dpf_formatted;

dpf_status dpf_formatter_create(const dpf_formatter_options *options, dpf_formatter **formatter,
                                dpf_error *error);
/* Needs atoms->list. An atom whose type is negative is no neighbor and has none. */
dpf_status dpf_format(dpf_formatter *formatter, const dpf_atoms *atoms, const dpf_formatted *out,
                      dpf_error *error);
void dpf_formatter_free(dpf_formatter *formatter);

#ifdef __cplusplus
}
#endif

#endif
