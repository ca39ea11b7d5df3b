"""Lesson 6: export a kernel as C, and build a program that needs neither Ricci nor a compiler at run time."""

import subprocess
import tempfile
from pathlib import Path

import ricci

MAIN = r"""
#include <stdio.h>
#include <stdlib.h>
#include "row_sums.h"

int main(void) {
  _Alignas(16) float matrix[2][3] = {{1, 2, 3}, {4, 5, 6}};
  _Alignas(16) float sums[2];
  void* workspace = aligned_alloc(256, row_sums_workspace_bytes(2));
  const char* failure = row_sums(&matrix[0][0], sums, 2, workspace);
  free(workspace);
  if (failure) return fputs(failure, stderr), 1;
  printf("%g %g\n", sums[0], sums[1]);
}"""

rows = ricci.define("def rows(float(M,K) A) -> (S) { S(m) +=! A(m,k) }").rows

# A dynamic axis becomes a parameter of the C function. With target="cuda:sm_90", the C file holds the cubin instead.
executor = rows.compile(ricci.Spec((64, 3), dynamic=[0]), target="cpu")

with tempfile.TemporaryDirectory() as folder:
    executor.export("row_sums", folder)
    print(Path(folder, "row_sums.h").read_text())
    Path(folder, "main.c").write_text(MAIN)
    subprocess.run(["cc", "-O2", "main.c", "row_sums.c", "-lm", "-o", "main"], cwd=folder, check=True)
    printed = subprocess.check_output([Path(folder, "main")], text=True)

print(printed)
assert printed == "6 15\n"
