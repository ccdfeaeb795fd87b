// Ordinary kernels. Matrices are n by n, stored by rows.

#define TILE 16
#define TAPS 9

__kernel void copy(__global const float *a, __global float *out) {
    int i = get_global_id(0);
    out[i] = a[i];
}

__kernel void saxpy(float alpha, __global const float *a, __global float *out) {
    int i = get_global_id(0);
    out[i] = alpha * a[i] + out[i];
}

__kernel void sigmoid(__global const float *a, __global float *out) {
    int i = get_global_id(0);
    out[i] = 1.0f / (1.0f + exp(-a[i]));
}

__kernel void gather(__global const float *a, __global const int *order, __global float *out) {
    int i = get_global_id(0);
    out[i] = a[order[i]];
}

__kernel void convolve(__global const float *a, __constant float *weights, __global float *out) {
    int i = get_global_id(0);
    float sum = 0;
    for (int k = 0; k < TAPS; k++)
        sum += weights[k] * a[i + k];
    out[i] = sum;
}

// One sum for each work-group, whose size is a power of two.
__kernel void reduce(__global const float *a, __local float *partial, __global float *out) {
    int l = get_local_id(0);
    partial[l] = a[get_global_id(0)];
    for (int reach = get_local_size(0) >> 1; reach > 0; reach >>= 1) {
        barrier(CLK_LOCAL_MEM_FENCE);
        if (l < reach)
            partial[l] += partial[l + reach];
    }
    if (l == 0)
        out[get_group_id(0)] = partial[0];
}

__kernel void transpose(__global const float *a, __global float *out, int n) {
    int x = get_global_id(0), y = get_global_id(1);
    out[y * n + x] = a[x * n + y];
}

// (a - mean of its column) / deviation
__kernel void standardize(__global const float *a, __global const float *means, __global const float *deviation,
                          __global float *out, int n) {
    int x = get_global_id(0), i = get_global_id(1) * n + x;
    out[i] = (a[i] - means[x]) / deviation[0];
}

// The five-point Laplacian. The border is copied.
__kernel void stencil(__global const float *a, __global float *out, int n) {
    int x = get_global_id(0), y = get_global_id(1), i = y * n + x;
    if (min(x, y) == 0 || max(x, y) == n - 1) {
        out[i] = a[i];
        return;
    }
    out[i] = a[i - 1] + a[i + 1] + a[i - n] + a[i + n] - 4.0f * a[i];
}

__kernel void matvec(__global const float *a, __global const float *b, __global float *out, int n) {
    int row = get_global_id(0);
    float sum = 0;
    for (int k = 0; k < n; k++)
        sum += a[row * n + k] * b[k];
    out[row] = sum;
}

__kernel void matmul(__global const float *a, __global const float *b, __global float *out, int n) {
    int x = get_global_id(0), y = get_global_id(1);
    float sum = 0;
    for (int k = 0; k < n; k++)
        sum += a[y * n + k] * b[k * n + x];
    out[y * n + x] = sum;
}

// Work-groups are TILE by TILE.
__kernel void matmul_tiled(__global const float *a, __global const float *b, __global float *out, int n) {
    __local float rows[TILE][TILE], columns[TILE][TILE];
    int x = get_global_id(0), y = get_global_id(1), lx = get_local_id(0), ly = get_local_id(1);
    float sum = 0;
    for (int start = 0; start < n; start += TILE) {
        rows[ly][lx] = a[y * n + start + lx];
        columns[ly][lx] = b[(start + ly) * n + x];
        barrier(CLK_LOCAL_MEM_FENCE);
        for (int k = 0; k < TILE; k++)
            sum += rows[ly][k] * columns[k][lx];
        barrier(CLK_LOCAL_MEM_FENCE);
    }
    out[y * n + x] = sum;
}
