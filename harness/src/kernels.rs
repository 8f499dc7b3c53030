//! Files of many kernels, of a few shapes in turn. Each has a constant of its own, which an edit changes.

/// What clang needs to compile [`opencl`] for a GPU, with no device library installed.
pub const AMDGCN: [&str; 3] = ["--target=amdgcn-amd-amdhsa", "-mcpu=gfx900", "-nogpulib"];
pub const NVPTX: [&str; 3] = ["--target=nvptx64-nvidia-nvcl", "-march=sm_52", "-nogpulib"];

/// The passes of `--structurize`, for `opt`.
pub const STRUCTURIZE: &str = "lower-switch,fix-irreducible,unify-loop-exits,structurizecfg<skip-uniform-regions>";

/// A rank-2k update, a stencil, a transposed sweep, a triangular solve and a product with a transpose.
const LOOP_NESTS: [&str; 5] = [
    "EACH(i, 0, n) EACH(j, 0, n) EACH(k, 0, n) a[i][j] += b[i][k] * c[j][k] + c[i][k] * b[j][k] * K;",
    "EACH(t, 0, 3) { EACH(i, 1, n - 1) EACH(j, 1, n - 1) a[i][j] = b[i - 1][j] + b[i + 1][j] + b[i][j - 1] * K;
       EACH(i, 1, n - 1) EACH(j, 1, n - 1) b[i][j] = a[i][j] + c[i][j + 1]; }",
    "EACH(j, 0, n) EACH(i, 1, n) a[i][j] = a[i - 1][j] * K + b[j][i];",
    "EACH(k, 0, n) EACH(i, k + 1, n) EACH(j, k + 1, n) a[i][j] -= a[i][k] * a[k][j] + K;",
    "EACH(i, 0, n) EACH(j, 0, i + 1) { c[i][j] *= K; EACH(k, 0, n) c[i][j] += a[i][k] * a[j][k]; }",
];

/// A search with early exits, an interpreter, a blur with clamped edges, a reduction in local memory and a fractal.
const GPU_BODIES: [&str; 5] = [
    "float sum = 0;
     EACH(j, 0, n) { float v = in[id * n + j]; if (v < K) continue; if (v > 1e6f) break; sum += v * v; }
     out[id] = sum;",
    "float x = in[id];
     EACH(j, 0, n) switch ((int)in[id + j] & 7) {
       case 0: x += K; break; case 1: x *= in[j]; break; case 2: out[j] = x; break; case 5: return; default: x /= 3; }
     out[id] = x;",
    "float sum = 0;
     EACH(y, -2, 3) EACH(x, -2, 3) sum += in[clamped(id / n + y, n) * n + clamped(id % n + x, n)] * (x * y + K);
     if (sum > 0) out[id] = sum;",
    "local float tile[64]; tile[LANE] = in[id] * K;
     for (int step = 32; step; step /= 2) { BARRIER; if (LANE < step) tile[LANE] += tile[LANE + step]; }
     if (LANE == 0) out[id / 64] = tile[0];",
    "float x = 0, y = 0; int steps = 0;
     while (steps < n && x * x + y * y < K) { float t = x * x - y * y + in[id]; y = 2 * x * y + in[id + 1]; x = t; steps++; }
     out[id] = steps;",
];

const EACH: &str = "#define EACH(i, from, to) for (int i = from; i < to; i++)\n";

fn bodies(shapes: &[&str], count: usize, edited: Option<usize>) -> impl Iterator<Item = (usize, String)> {
    (0..count).map(move |index| {
        let constant = 3 + 2 * index + if edited == Some(index) { 2 * count } else { 0 };
        (index, shapes[index % shapes.len()].replace('K', &constant.to_string()))
    })
}

/// C functions `k0`, `k1` and so on, and a `main` that prints a checksum after each, for several sizes. The arithmetic
/// is exact, so no order of it changes the output.
pub fn loop_nests(count: usize, edited: Option<usize>) -> String {
    let mut source = format!(
        "{EACH}#define N 80\n#define MATRICES unsigned a[n][n], unsigned b[n][n], unsigned c[n][n]\nint printf(const char *, ...);\n"
    );
    for (index, body) in bodies(&LOOP_NESTS, count, edited) {
        source += &format!("void k{index}(int n, MATRICES) {{\n  __builtin_assume(n <= N);\n  {body}\n}}\n");
    }
    let table: Vec<String> = (0..count).map(|index| format!("k{index}")).collect();
    source
        + &format!(
            "void (*kernels[])(int n, MATRICES) = {{{}}};
             unsigned m[3][N][N];
             int main(void) {{
               EACH(k, 0, {count}) for (int n = 1; n <= N; n += n < 3 ? 1 : 37) EACH(overlap, 0, 2) {{
                 unsigned sum = 1, *all = &m[0][0][0];
                 EACH(i, 0, 3 * N * N) all[i] = sum = sum * 69069 + 1;
                 kernels[k](n, m[0], m[!overlap], m[2]);
                 EACH(i, 0, 3 * N * N) sum = sum * 31 + all[i];
                 printf(\"%d %d %u\\n\", k, n, sum);
               }}
             }}\n",
            table.join(", ")
        )
}

/// OpenCL kernels `k0`, `k1` and so on, each with a branch that depends on the thread.
pub fn opencl(count: usize, edited: Option<usize>) -> String {
    let mut source = format!(
        "{EACH}#ifdef __AMDGCN__
         #define LANE (int)__builtin_amdgcn_workitem_id_x()
         #define GROUP __builtin_amdgcn_workgroup_id_x()
         #define BARRIER __builtin_amdgcn_s_barrier()
         #else
         #define LANE __nvvm_read_ptx_sreg_tid_x()
         #define GROUP __nvvm_read_ptx_sreg_ctaid_x()
         #define BARRIER __syncthreads()
         #endif
         static int clamped(int x, int n) {{ return x < 0 ? 0 : x >= n ? n - 1 : x; }}\n"
    );
    for (index, body) in bodies(&GPU_BODIES, count, edited) {
        source += &format!(
            "kernel void k{index}(global float *out, global const float *in, int n) {{\n  \
             int id = GROUP * 64 + LANE;\n  {body}\n}}\n"
        );
    }
    source
}
