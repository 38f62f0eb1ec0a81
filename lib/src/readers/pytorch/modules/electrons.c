#include "readers/pytorch/modules/electrons.h"

#include <math.h>
#include <string.h>

enum { SHELLS = 7, S = 0, D = 2, F = 3, LAST_SUM = 8 /* of n and l */ };

static const char symbols[DPF_ELECTRON_CODE_SIZE][3] = {
    "H",  "He", "Li", "Be", "B",  "C",  "N",  "O",  "F",  "Ne", "Na", "Mg", "Al", "Si", "P",
    "S",  "Cl", "Ar", "K",  "Ca", "Sc", "Ti", "V",  "Cr", "Mn", "Fe", "Co", "Ni", "Cu", "Zn",
    "Ga", "Ge", "As", "Se", "Br", "Kr", "Rb", "Sr", "Y",  "Zr", "Nb", "Mo", "Tc", "Ru", "Rh",
    "Pd", "Ag", "Cd", "In", "Sn", "Sb", "Te", "I",  "Xe", "Cs", "Ba", "La", "Ce", "Pr", "Nd",
    "Pm", "Sm", "Eu", "Gd", "Tb", "Dy", "Ho", "Er", "Tm", "Yb", "Lu", "Hf", "Ta", "W",  "Re",
    "Os", "Ir", "Pt", "Au", "Hg", "Tl", "Pb", "Bi", "Po", "At", "Rn", "Fr", "Ra", "Ac", "Th",
    "Pa", "U",  "Np", "Pu", "Am", "Cm", "Bk", "Cf", "Es", "Fm", "Md", "No", "Lr", "Rf", "Db",
    "Sg", "Bh", "Hs", "Mt", "Ds", "Rg", "Cn", "Nh", "Fl", "Mc", "Lv", "Ts", "Og"};

/* Elements that move electrons into their open d subshell, from the subshell of this l that was
 * filled last. */
static const struct {
  int number, l, moved;
} exceptions[] = {{24, S, 1}, {29, S, 1},  {41, S, 1}, {42, S, 1}, {44, S, 1}, {45, S, 1},
                  {46, S, 2}, {47, S, 1},  {57, F, 1}, {58, F, 1}, {64, F, 1}, {78, S, 1},
                  {79, S, 1}, {89, F, 1},  {90, F, 2}, {91, F, 1}, {92, F, 1}, {93, F, 1},
                  {96, F, 1}, {110, S, 1}, {111, S, 1}};

static bool exists(int n, int l) { return n <= SHELLS && l < n && n + l <= LAST_SUM; }

/* By Madelung's rule: in order of n + l, and then of n. */
static void fill_subshells(int number, int electrons[SHELLS + 1][F + 1]) {
  int period = 0;
  for (int sum = 1, left = number; left > 0; sum++)
    for (int l = F; l >= S; l--) {
      const int n = sum - l, capacity = 4 * l + 2;
      if (left == 0 || !exists(n, l)) continue;
      left -= electrons[n][l] = left < capacity ? left : capacity;
      if (l == S) period = n;
    }
  for (size_t e = 0; e < sizeof exceptions / sizeof *exceptions; e++) {
    if (exceptions[e].number != number || period < F) continue;
    electrons[exceptions[e].l == S ? period : period - 2][exceptions[e].l] -= exceptions[e].moved;
    electrons[period - 1][D] += exceptions[e].moved;
  }
}

int dpf_atomic_number(const char *symbol) {
  for (int index = 0; index < DPF_ELECTRON_CODE_SIZE; index++)
    if (strcmp(symbols[index], symbol) == 0) return index + 1;
  return 0;
}

bool dpf_encode_electrons(const char *symbol, double code[DPF_ELECTRON_CODE_SIZE]) {
  const int number = dpf_atomic_number(symbol);
  int electrons[SHELLS + 1][F + 1] = {{0}};
  if (number == 0) return false;
  fill_subshells(number, electrons);
  const double size = 1 / sqrt(DPF_ELECTRON_CODE_SIZE);
  for (int n = 1; n <= SHELLS; n++)
    for (int l = S; l <= F && exists(n, l); l++)
      for (int orbital = 0, orbitals = 2 * l + 1; orbital < orbitals; orbital++) {
        *code++ = electrons[n][l] > orbitals + orbital ? size : -size;
        *code++ = electrons[n][l] > orbital ? size : -size;
      }
  return true;
}
