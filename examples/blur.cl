// Blurs each row of an n by n image.

#define RADIUS 2

int inside(int x, int n) {
    return clamp(x, 0, n - 1);
}

__kernel void blur(__global const float *image, __constant float *weights, __global float *out, int n) {
    int x = get_global_id(0), y = get_global_id(1);
    float sum = 0;
    for (int k = -RADIUS; k <= RADIUS; k++)
        sum += weights[k + RADIUS] * image[y * n + inside(x + k, n)];
    out[y * n + x] = sum;
}
