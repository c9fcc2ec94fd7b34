// RUN: snug-opt %s --snug-print-plan=threads=1 --verify | FileCheck %s --check-prefix=KEPT
// RUN: snug report %s --threads 1 --temp-limit 30KiB | FileCheck %s
// RUN: snug-opt %s --snug-print-plan=temp-limit=30KiB,threads=1 --verify

// A chain that is read back in reverse, as a gradient reads its activations. Sorts cannot be tiled.
// KEPT-COUNT-15: sort k
// KEPT-NOT:      sort k
// CHECK:         made again when next needed
HloModule chain
less {
  a = f32[] parameter(0)
  b = f32[] parameter(1)
  ROOT lt = pred[] compare(a, b), direction=LT
}
ENTRY main {
  h0 = f32[1024] parameter(0)
  t1 = f32[1024] sine(h0)
  h1 = f32[1024] sort(t1), dimensions={0}, to_apply=less
  t2 = f32[1024] sine(h1)
  h2 = f32[1024] sort(t2), dimensions={0}, to_apply=less
  t3 = f32[1024] sine(h2)
  h3 = f32[1024] sort(t3), dimensions={0}, to_apply=less
  t4 = f32[1024] sine(h3)
  h4 = f32[1024] sort(t4), dimensions={0}, to_apply=less
  t5 = f32[1024] sine(h4)
  h5 = f32[1024] sort(t5), dimensions={0}, to_apply=less
  t6 = f32[1024] sine(h5)
  h6 = f32[1024] sort(t6), dimensions={0}, to_apply=less
  t7 = f32[1024] sine(h6)
  h7 = f32[1024] sort(t7), dimensions={0}, to_apply=less
  t8 = f32[1024] sine(h7)
  h8 = f32[1024] sort(t8), dimensions={0}, to_apply=less
  g8 = f32[1024] cosine(h8)
  m7 = f32[1024] add(g8, h7)
  g7 = f32[1024] sort(m7), dimensions={0}, to_apply=less
  m6 = f32[1024] add(g7, h6)
  g6 = f32[1024] sort(m6), dimensions={0}, to_apply=less
  m5 = f32[1024] add(g6, h5)
  g5 = f32[1024] sort(m5), dimensions={0}, to_apply=less
  m4 = f32[1024] add(g5, h4)
  g4 = f32[1024] sort(m4), dimensions={0}, to_apply=less
  m3 = f32[1024] add(g4, h3)
  g3 = f32[1024] sort(m3), dimensions={0}, to_apply=less
  m2 = f32[1024] add(g3, h2)
  g2 = f32[1024] sort(m2), dimensions={0}, to_apply=less
  m1 = f32[1024] add(g2, h1)
  ROOT g1 = f32[1024] sort(m1), dimensions={0}, to_apply=less
}
