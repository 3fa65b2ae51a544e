// nvcc: -lcublas -lcublasLt
// Checks cuBLAS and cuBLASLt against sums on the host. The expected output is that of NVIDIA's libraries on an H100.
// usage: cublas gemm|tiles|epilogues|level2|level1|mistakes|layer|missing
#include "arrays.h"

Handle blas, light;

struct Kind {
    const char* name;
    Type input, output, scale;
    int compute;
};

const Kind HALF = {"f16", F16, F16, F32, COMPUTE_32F}, BRAIN = {"bf16", BF16, BF16, F32, COMPUTE_32F};
const Kind SINGLE = {"f32", F32, F32, F32, COMPUTE_32F}, TENSOR = {"tf32", F32, F32, F32, COMPUTE_TF32};
const Kind DOUBLE = {"f64", F64, F64, F64, COMPUTE_64F}, PLAIN_DOUBLE = {"pedantic f64", F64, F64, F64, COMPUTE_64F_PEDANTIC};

// The operands of a product, with `pad` spare elements after each column and before each matrix.
struct Problem {
    Kind kind;
    int ta, tb, m, n, k, pad, batches;
    int lda = std::max(ta ? k : m, 1) + pad, ldb = std::max(tb ? n : k, 1) + pad, ldc = std::max(m, 1) + pad;
    int sa = lda * (ta ? m : k), sb = ldb * (tb ? k : n), sc = ldc * n;
    Array a{kind.input, size_t(pad + sa * batches)}, b{kind.input, size_t(pad + sb * batches)};
    Array c{kind.output, size_t(pad + sc * batches)};

    double left(int i, int p, int batch = 0) { return a[pad + batch * sa + (ta ? i * lda + p : p * lda + i)]; }
    double right(int p, int j, int batch = 0) { return b[pad + batch * sb + (tb ? p * ldb + j : j * ldb + p)]; }
    double& out(int i, int j, int batch = 0) { return c[pad + batch * sc + j * ldc + i]; }

    void multiply(double alpha, double beta) {
        for (int batch = 0; batch < batches; batch++)
            for (int j = 0; j < n; j++)
                for (int i = 0; i < m; i++) {
                    double sum = 0;
                    for (int p = 0; p < k && alpha != 0; p++) sum += left(i, p, batch) * right(p, j, batch);
                    out(i, j, batch) = alpha * sum + (beta == 0 ? 0 : beta * out(i, j, batch));
                }
    }

    int gemm(const void* alpha, const void* beta) {
        return cublasGemmStridedBatchedEx(blas, ta, tb, m, n, k, alpha, a.at(pad), kind.input, lda, sa, b.at(pad), kind.input, ldb,
                                          sb, beta, c.at(pad), kind.output, ldc, sc, batches, kind.compute, -1);
    }

    void run(double alpha, double beta) {
        Number factors[] = {{kind.scale, alpha}, {kind.scale, beta}};
        MUST(gemm(&factors[0], &factors[1]));
        multiply(alpha, beta);
        c.check(name());
    }

    std::string name() { return text("%s %c%c %dx%dx%d pad %d", kind.name, "nt"[ta], "nt"[tb], m, n, k, pad); }
};

// The same problem as cuBLASLt's descriptors.
struct Described {
    Problem& p;
    Descriptor matmul, a = layout(p.kind.input, p.ta, p.m, p.k, p.lda), b = layout(p.kind.input, p.tb, p.k, p.n, p.ldb);
    Descriptor c = layout(p.kind.output, 0, p.m, p.n, p.ldc);

    static Descriptor layout(Type type, bool turned, int rows, int columns, int leading) {
        Descriptor made;
        MUST(cublasLtMatrixLayoutCreate(&made, type, turned ? columns : rows, turned ? rows : columns, leading));
        return made;
    }

    explicit Described(Problem& problem) : p(problem) {
        MUST(cublasLtMatmulDescCreate(&matmul, p.kind.compute, p.kind.scale));
        MUST(set(matmul, TRANSA, p.ta) || set(matmul, TRANSB, p.tb));
    }
    ~Described() {
        for (Descriptor layout : {a, b, c}) MUST(cublasLtMatrixLayoutDestroy(layout));
        MUST(cublasLtMatmulDescDestroy(matmul));
    }

    int run(double alpha, double beta, const Heuristic* choice = nullptr, void* d = nullptr) {
        static Array workspace(F64, 1 << 17);
        Number factors[] = {{p.kind.scale, alpha}, {p.kind.scale, beta}};
        return cublasLtMatmul(light, matmul, &factors[0], p.a.at(p.pad), a, p.b.at(p.pad), b, &factors[1], p.c.at(p.pad), c,
                              d ? d : p.c.at(p.pad), c, choice, workspace.device, choice ? 0 : 1 << 20, 0);
    }
};

void gemm() {
    const Kind kinds[] = {HALF, BRAIN, SINGLE, TENSOR, DOUBLE, PLAIN_DOUBLE, {"f16 sums", F16, F16, F16, COMPUTE_16F},
                          {"bf16 to f32", BF16, F32, F32, COMPUTE_32F}, {"pedantic f16", F16, F16, F32, COMPUTE_32F_PEDANTIC}};
    const int shapes[][4] = {{72, 40, 104, 8}, {67, 35, 45, 1}, {40, 1, 648, 0}, {3, 40, 136, 0},
                             {40, 8, 72, 0},   {33, 11, 7, 3},  {1, 1, 1, 0},    {24, 9, 0, 0}};
    for (Kind kind : kinds)
        for (auto [m, n, k, pad] : shapes)
            for (int turns = 0; turns < 4; turns++) Problem{kind, turns / 2, turns % 2, m, n, k, pad, 1 + turns / 3}.run(2, turns % 3 - 1);

    for (Kind kind : {HALF, SINGLE}) {
        // A factor of zero hides NaNs, from the host or from the device.
        for (int mode : {0, 1})
            for (int alpha : {0, 1}) {
                Problem p{kind, 0, 0, 40, 24, 32, 0, 1};
                (alpha ? p.c : p.a).fill(NAN);
                Array on_device(F32, 2);
                on_device.values = {double(alpha), 1.0 - alpha};
                on_device.upload();
                float on_host[] = {float(alpha), 1.0f - alpha};
                const float* factors = mode ? (float*)on_device.device : on_host;
                MUST(cublasSetPointerMode_v2(blas, mode) || p.gemm(factors, factors + 1) || cublasSetPointerMode_v2(blas, 0));
                p.multiply(alpha, 1 - alpha);
                // NVIDIA's library may multiply by an alpha of zero that is on the device.
                if (alpha || !mode) p.c.check(text("NaNs with alpha %d in mode %d", alpha, mode));
            }

        Problem shared{kind, 1, 0, 64, 32, 72, 0, 3};
        shared.sa = 0;
        shared.run(1, 0);

        Problem p{kind, 0, 1, 40, 24, 32, 0, 3};
        const void *pointers[9], **table;
        for (int i = 0; i < 3; i++) {
            int batch = (i + 1) % 3;
            pointers[i] = p.a.at(batch * p.sa), pointers[3 + i] = p.b.at(batch * p.sb), pointers[6 + i] = p.c.at(batch * p.sc);
        }
        MUST(cudaMalloc(&table, sizeof pointers) || cudaMemcpy(table, pointers, sizeof pointers, cudaMemcpyHostToDevice));
        float one = 1;
        MUST(cublasGemmBatchedEx(blas, 0, 1, p.m, p.n, p.k, &one, table, kind.input, p.lda, table + 3, kind.input, p.ldb, &one,
                                 table + 6, kind.output, p.ldc, 3, kind.compute, -1));
        p.multiply(1, 1);
        p.c.check("arrays of pointers");
    }
    Problem{SINGLE, 0, 0, 1, 1, 2, 0, 65600}.run(1, 1);

    Problem d{DOUBLE, 1, 0, 20, 30, 40, 2, 1};
    double two = 2;
    MUST(cublasDgemm_v2_64(blas, 1, 0, d.m, d.n, d.k, &two, d.a.at(2), d.lda, d.b.at(2), d.ldb, &two, d.c.at(2), d.ldc));
    d.multiply(2, 2);
    d.c.check("64-bit sizes");

    // Singles keep all their bits.
    Problem s{SINGLE, 0, 0, 64, 64, 64, 0, 1};
    s.a.fill(1 + 1.0 / 8192);
    s.b.fill(1);
    s.run(1, 0);
    // tf32 is rounded to nearest, not cut.
    for (int ta : {0, 1}) {
        Problem t{TENSOR, ta, 0, 256, 256, 64, 0, 1};
        t.a.fill(1 + 3.0 / 4096);
        t.b.fill(1);
        t.a.values.assign(t.a.values.size(), 1 + 1.0 / 1024);
        t.run(1, 0);
    }
}

// Every algorithm that the heuristic offers, on a problem with whole tiles, edges, and more steps than stages.
void tiles() {
    Descriptor preference;
    MUST(cublasLtMatmulPreferenceCreate(&preference));
    for (Kind kind : {HALF, SINGLE, TENSOR, DOUBLE, PLAIN_DOUBLE})
        for (int turns = 0; turns < 4; turns++) {
            bool is_half = kind.input == F16;
            Problem p{kind, turns / 2, turns % 2, 136, is_half && turns == 1 ? 264 : 136, is_half && turns == 2 ? 584 : 72, 0, 1};
            Described described(p);
            Heuristic choices[16];
            int count = 0;
            MUST(cublasLtMatmulAlgoGetHeuristic(light, described.matmul, described.a, described.b, described.c, described.c,
                                                preference, 16, choices, &count));
            expect(count > 0, "no algorithm for " + p.name());
            p.multiply(1, 0);
            for (int i = 0; i < count; i++) {
                MUST(cudaMemset(p.c.device, 0xff, p.sc * size_of(kind.output)) || described.run(1, 0, &choices[i]));
                p.c.check(p.name() + text(" algorithm %d", i));
            }
        }
}

double gelu(double x) { return x / 2 * (1 + tanh(sqrt(2 / M_PI) * (x + 0.044715 * x * x * x))); }

void epilogue(Kind kind, int code, int m, int n) {
    const int k = 40, ld = 128;
    Problem p{kind, code != BGRADA && code != BGRADB && !(code & BGRAD), code == BGRADB, m, n, k, 0, 1};
    Described described(p);
    bool masks = (code & (RELU | AUX)) == (RELU | AUX) || (code & DRELU) == DRELU;
    Array bias(kind.output, code == BGRADB ? n : m), aux(kind.output, ld * n), d(kind.output, p.sc);
    std::vector<unsigned char> mask(ld * n / 8), written(mask.size());
    for (size_t i = 0; i < mask.size(); i++) mask[i] = i * 37;
    if (masks) MUST(cudaMemcpy(aux.device, mask.data(), mask.size(), cudaMemcpyHostToDevice));
    MUST(set(described.matmul, EPILOGUE, code));
    if (code & (BIAS | BGRAD | BGRADA | BGRADB)) MUST(set(described.matmul, BIAS_POINTER, bias.device));
    if (code & AUX) MUST(set(described.matmul, AUX_POINTER, aux.device) || set(described.matmul, AUX_LD, int64_t(ld)));
    std::string name = p.name() + text(" epilogue %d", code);
    if (int status = described.run(0.125, 0.5, nullptr, d.device)) return expect(false, name + text(" gives %d", status));
    p.c.check(name + " leaves C");
    MUST(cudaMemcpy(written.data(), aux.device, written.size(), cudaMemcpyDeviceToHost));

    p.multiply(0.125, 0.5);
    if (code & (BGRAD | BGRADA | BGRADB)) bias.values.assign(bias.values.size(), 0);
    for (int j = 0; j < n; j++)
        for (int i = 0; i < m; i++) {
            int at = j * ld + i;
            double x = p.out(i, j) + (code & BIAS ? bias[i] : 0), h = 1e-5;
            if ((code & DRELU) == DRELU) x *= mask[at / 8] >> at % 8 & 1;
            if ((code & DGELU) == DGELU) x *= (gelu(aux[at] + h) - gelu(aux[at] - h)) / (2 * h);
            if (code & RELU && masks && x != 0) expect((written[at / 8] >> at % 8 & 1) == (x > 0), name + " mask");
            if (code & GELU && code & AUX) aux[at] = x;
            d[j * m + i] = code & RELU ? std::max(x, 0.0) : code & GELU ? gelu(x) : x;
            if (code & BGRAD) bias[i] += x;
        }
    for (int q = 0; q < k; q++)
        for (size_t i = 0; i < bias.values.size(); i++) bias[i] += code == BGRADA ? p.left(i, q) : code == BGRADB ? p.right(q, i) : 0;
    double tolerance = !(code & (GELU | 64)) ? 0 : kind.output == BF16 ? 1e-2 : 1e-3;
    d.check(name, tolerance);
    bias.check(name + " bias", 8 * tolerance);
    if (!masks) aux.check(name + " aux");
}

void epilogues() {
    for (Kind kind : {HALF, BRAIN, SINGLE, DOUBLE}) {
        for (int code : {+BIAS, +RELU, RELU | BIAS, +GELU, GELU | BIAS})
            for (auto [m, n] : {std::pair{72, 40}, {72, 2}, {3, 41}}) epilogue(kind, code, m, n);
        for (int code : {RELU | AUX | BIAS, GELU | AUX, GELU | AUX | BIAS, +DRELU, DRELU | BGRAD, +DGELU, DGELU | BGRAD, +BGRADA, +BGRADB})
            epilogue(kind, code, 72, 40);
    }
    // In row order, the same memory holds the transposed product.
    Problem p{HALF, 0, 0, 40, 72, 24, 8, 1};
    Described described(p);
    Descriptor layouts[] = {Described::layout(F16, 1, p.k, p.n, p.ldb), Described::layout(F16, 1, p.m, p.k, p.lda),
                            Described::layout(F16, 1, p.m, p.n, p.ldc)};
    int by_rows = 1;
    for (Descriptor layout : layouts) MUST(cublasLtMatrixLayoutSetAttribute(layout, LAYOUT_ORDER, &by_rows, 4));
    float one = 1;
    MUST(cublasLtMatmul(light, described.matmul, &one, p.b.at(8), layouts[0], p.a.at(8), layouts[1], &one, p.c.at(8), layouts[2],
                        p.c.at(8), layouts[2], nullptr, nullptr, 0, 0));
    p.multiply(1, 1);
    p.c.check("row order");
}

size_t place(int i, int n, int increment) { return increment > 0 ? i * increment : (i + 1 - n) * increment; }

void level2() {
    for (Type type : {F32, F64, BF16})
        for (int turned : {0, 1})
            for (auto [m, n, incx, incy] : {std::tuple{64, 520, 1, 1}, {45, 33, 2, 3}, {12, 7, -1, -2}, {5, 0, 1, 1}}) {
                if (type == BF16 && (incx < 0 || n == 0)) continue;
                int rows = turned ? n : m, depth = turned ? m : n;
                Array a(type, m * n), x(type, depth * abs(incx)), y(type, rows * abs(incy));
                Number alpha(wide(type), 2), beta(wide(type), -1);
                if (type == BF16)
                    MUST(cublasTSTgemvStridedBatched(blas, turned, m, n, &alpha, a.device, m, 0, x.device, incx, 0, &beta, y.device, incy, 0, 1));
                else
                    MUST((type == F32 ? cublasSgemv_v2 : cublasDgemv_v2)(blas, turned, m, n, &alpha, a.device, m, x.device, incx, &beta, y.device, incy));
                for (int i = 0; i < rows && depth > 0; i++) {
                    double sum = 0, &out = y[place(i, rows, incy)];
                    for (int p = 0; p < depth; p++) sum += a[turned ? i * m + p : p * m + i] * x[place(p, depth, incx)];
                    out = 2 * sum - out;
                }
                y.check(text("gemv of type %d, %d by %d, turned %d", type, m, n, turned));
            }
    for (int turns = 0; turns < 4; turns++) {
        // Without transposes, B is the result.
        int ta = turns / 2, tb = turns % 2, m = 40, n = turns == 3 ? 3 : 36;
        Array a(F32, m * n), b(F32, m * n), other(F32, m * n), &c = turns ? other : b;
        float alpha = 2, beta = turns == 2 ? 0 : -3;
        MUST(cublasSgeam(blas, ta, tb, m, n, &alpha, a.device, ta ? n : m, &beta, beta ? b.device : nullptr, tb ? n : m, c.device, m));
        for (int i = 0; i < m * n; i++) c[i] = alpha * a[ta ? i % m * n + i / m : i] + beta * b[tb ? i % m * n + i / m : i];
        c.check(text("geam %d", turns));
    }
    for (int mode : {0, 1}) {
        Array a(F32, 40 * 30), x(F32, 80), y(F32, 30), on_device(F32, 1);
        float alpha = 3;
        on_device.fill(alpha);
        MUST(cublasSetPointerMode_v2(blas, mode));
        MUST(cublasSger_v2(blas, 40, 30, mode ? (void*)on_device.device : &alpha, x.device, 2, y.device, -1, a.device, 40));
        for (int i = 0; i < 40 * 30; i++) a[i] += 3 * x[i % 40 * 2] * y[29 - i / 40];
        a.check("ger");
    }
}

void level1() {
    for (Type type : {F16, BF16, F32, F64})
        for (auto [n, incx, incy] : {std::tuple{9000, 1, 1}, {301, 2, -3}, {0, 1, 1}}) {
            Array x(type, n * incx), y(type, n * abs(incy));
            Type sums = wide(type);
            std::string name = text(" of type %d and length %d", type, n);
            double dot = 0, squares = 0;
            for (int i = 0; i < n; i++) dot += x[i * incx] * y[place(i, n, incy)], squares += x[i * incx] * x[i * incx];
            Number result(type, 7), two(sums, 2), c(type, 0.5), s(type, 2);
            MUST(cublasDotEx(blas, n, x.device, type, incx, y.device, type, incy, &result, type, sums));
            expect(result.as(type) == Number(type, dot).as(type), "dot" + name);
            MUST(cublasNrm2Ex(blas, n, x.device, type, incx, &result, type, sums));
            expect(fabs(result.as(type) - sqrt(squares)) <= sqrt(squares) * (size_of(type) == 2 ? 1e-2 : 1e-6), "nrm2" + name);
            MUST(cublasAxpyEx(blas, n, &two, sums, x.device, type, incx, y.device, type, incy, sums));
            MUST(cublasScalEx(blas, n, &two, sums, x.device, type, incx, sums));
            MUST(cublasRotEx(blas, n, x.device, type, incx, y.device, type, incy, &c, &s, type, sums));
            for (int i = 0; i < n; i++) {
                double &p = x[i * incx], &q = y[place(i, n, incy)], u = 2 * p, v = q + u;
                p = 0.5 * u + 2 * v, q = 0.5 * v - 2 * u;
            }
            x.check("axpy, scal and rot" + name);
            y.check("axpy, scal and rot" + name);
        }

    for (auto [type, size] : {std::pair{F32, 1e30}, {F32, 1e-30}, {F64, 1e200}, {F64, 1e-200}}) {
        Array x(type, 2);
        x.values = {3 * size, -4 * size};
        x.upload();
        Number norm(type, 0);
        MUST(cublasNrm2Ex(blas, 2, x.device, type, 1, &norm, type, type));
        printf("norm %.5g\n", norm.as(type));
    }

    Array singles(F32, 9000), copy(F32, 9000), p(F64, 9000), q(F64, 9000), result(F32, 1);
    singles[5000] = -9, singles[7000] = 9;
    singles.upload();
    int largest = 0;
    int64_t least = -1;
    MUST(cublasIsamax_v2(blas, 9000, singles.device, 1, &largest) || cublasIdamin_v2_64(blas, 4500, p.device, 2, &least));
    printf("largest at %d, least at %d\n", largest, int(least));
    MUST(cublasScopy_v2(blas, 9000, singles.device, -1, copy.device, 1) || cublasDswap_v2(blas, 9000, p.device, 1, q.device, 1));
    copy.values.assign(singles.values.rbegin(), singles.values.rend());
    p.values.swap(q.values);
    copy.check("copy"), p.check("swap"), q.check("swap");

    double a = 3, b = -4, c, s, d1 = 2, d2 = 4, x1 = 4, y1 = 1, h[5] = {};
    MUST(cublasDrotg_v2(blas, &a, &b, &c, &s) || cublasDrotmg_v2(blas, &d1, &d2, &x1, &y1, h));
    printf("rotg %g %g %g %g\nrotmg %g %g %g, form %g with %g %g\n", a, b, c, s, d1, d2, x1, h[0], h[2], h[3]);
    Number parts[] = {{F16, 0}, {F16, 2}, {F16, 7}, {F16, 7}};
    MUST(cublasRotgEx(blas, &parts[0], &parts[1], F16, &parts[2], &parts[3], F16, F32));
    expect(parts[0].as(F16) == 2 && parts[2].as(F16) == 0 && parts[3].as(F16) == 1, "rotg of halves");
    MUST(cublasDrotm_v2(blas, 9000, p.device, 1, q.device, 1, h));
    for (int i = 0; i < 9000; i++) std::tie(p[i], q[i]) = std::pair{p[i] + h[3] * q[i], h[2] * p[i] + q[i]};
    p.check("rotm"), q.check("rotm");

    float from[] = {1, 2, 3, 4, 5, 6}, back[6] = {};
    MUST(cublasSetVector(3, 4, from, 2, copy.device, 3) || cublasGetMatrix(1, 3, 4, copy.device, 3, back, 2));
    printf("copied %g %g %g %g %g\n", back[0], back[1], back[2], back[3], back[4]);

    // With its result on the device, a reduction can be captured in a graph.
    cudaStream_t stream;
    cudaGraph_t graph;
    cudaGraphExec_t executable;
    MUST(cudaStreamCreate(&stream));
    MUST(cublasSetStream_v2(blas, stream) || cublasSetPointerMode_v2(blas, 1) || cudaStreamBeginCapture(stream, cudaStreamCaptureModeGlobal));
    MUST(cublasSasum_v2(blas, 9000, singles.device, 1, result.device));
    MUST(cudaStreamEndCapture(stream, &graph));
    MUST(cudaGraphInstantiate(&executable, graph, 0));
    MUST(cudaGraphLaunch(executable, stream));
    result[0] = 0;
    for (double value : singles.values) result[0] += fabs(value);
    result.check("asum in a graph");
}

#define SHOW(what, call) printf("%s: %d\n", what, call)

void mistakes() {
    Problem p{SINGLE, 0, 0, 16, 8, 24, 0, 1};
    void *a = p.a.device, *b = p.b.device, *c = p.c.device;
    float one = 1;
    SHOW("no handle", cublasSgemm_v2(nullptr, 0, 0, 16, 8, 24, &one, a, 16, b, 24, &one, c, 16));
    SHOW("transa", cublasSgemm_v2(blas, 9, 0, 16, 8, 24, &one, a, 16, b, 24, &one, c, 16));
    SHOW("negative n", cublasSgemm_v2(blas, 0, 0, 16, -8, 24, &one, a, 16, b, 24, &one, c, 16));
    SHOW("lda", cublasSgemm_v2(blas, 1, 0, 16, 8, 24, &one, a, 16, b, 24, &one, c, 16));
    SHOW("ldb", cublasSgemm_v2(blas, 0, 0, 16, 8, 24, &one, a, 16, b, 23, &one, c, 16));
    SHOW("ldc", cublasSgemm_v2(blas, 0, 0, 16, 8, 24, &one, a, 16, b, 24, &one, c, 15));
    SHOW("no alpha", cublasSgemm_v2(blas, 0, 0, 16, 8, 24, nullptr, a, 16, b, 24, &one, c, 16));
    SHOW("empty", cublasSgemm_v2(blas, 0, 0, 0, 8, 24, &one, a, 1, b, 24, &one, c, 1));
    SHOW("empty with lda 0", cublasSgemm_v2(blas, 0, 0, 0, 8, 24, &one, a, 0, b, 24, &one, c, 1));
    SHOW("no depth with ldb 0", cublasSgemm_v2(blas, 0, 0, 16, 8, 0, &one, a, 16, b, 0, &one, c, 16));
    SHOW("mixed factors", cublasGemmEx(blas, 0, 0, 16, 8, 24, &one, a, F16, 16, b, F32, 24, &one, c, F32, 16, COMPUTE_32F, -1));
    SHOW("narrow result", cublasGemmEx(blas, 0, 0, 16, 8, 24, &one, a, F32, 16, b, F32, 24, &one, c, F16, 16, COMPUTE_32F, -1));
    SHOW("compute type", cublasGemmEx(blas, 0, 0, 16, 8, 24, &one, a, F32, 16, b, F32, 24, &one, c, F32, 16, 50, -1));
    SHOW("data type as compute type", cublasGemmEx(blas, 0, 0, 16, 8, 24, &one, a, F32, 16, b, F32, 24, &one, c, F32, 16, F32, -1));
    SHOW("batch count", cublasGemmStridedBatchedEx(blas, 0, 0, 16, 8, 24, &one, a, F32, 16, 0, b, F32, 24, 0, &one, c, F32, 16, 0, -1, COMPUTE_32F, -1));
    SHOW("gemv incx", cublasSgemv_v2(blas, 0, 16, 24, &one, a, 16, b, 0, &one, c, 1));
    SHOW("ger incx", cublasSger_v2(blas, 16, 24, &one, c, 0, b, 1, a, 16));
    SHOW("batch count of pointers", cublasGemmBatchedEx(blas, 0, 0, 16, 8, 24, &one, a, F32, 16, b, F32, 24, &one, c, F32, 16, -1, COMPUTE_32F, -1));
    SHOW("gemv lda", cublasSgemv_v2(blas, 1, 16, 24, &one, a, 15, b, 1, &one, c, 1));
    SHOW("dot types", cublasDotEx(blas, 8, a, F32, 1, b, F16, 1, &one, F32, F32));
    SHOW("dot without a result", cublasDotEx(blas, 8, a, F32, 1, b, F32, 1, nullptr, F32, F32));
    SHOW("negative length", cublasScopy_v2(blas, -1, a, 1, b, 1));
    SHOW("pointer mode", cublasSetPointerMode_v2(blas, 5));
    SHOW("math mode", cublasSetMathMode(blas, 99));
    SHOW("vector increment", cublasSetVector(1, 4, &one, 0, a, 1));

    Described described(p);
    size_t bytes = 0;
    SHOW("attribute size", set(described.matmul, TRANSA, int64_t(0)));
    SHOW("unknown attribute", set(described.matmul, 999, 0));
    SHOW("size query", cublasLtMatmulDescGetAttribute(described.matmul, BIAS_POINTER, nullptr, 0, &bytes));
    SHOW("its answer", int(bytes));
    SHOW("shapes that differ", (set(described.matmul, TRANSA, 1), described.run(1, 1)));
    SHOW("no bias", (set(described.matmul, TRANSA, 0), set(described.matmul, EPILOGUE, +BIAS), described.run(1, 1)));
    SHOW("no aux", (set(described.matmul, EPILOGUE, GELU | AUX), set(described.matmul, AUX_LD, int64_t(16)), described.run(1, 1)));
    SHOW("short aux", (set(described.matmul, AUX_POINTER, a), set(described.matmul, AUX_LD, int64_t(8)), described.run(1, 1)));
    SHOW("unknown epilogue", (set(described.matmul, EPILOGUE, 3), described.run(1, 1)));
    SHOW("stray bias", (set(described.matmul, EPILOGUE, +RELU), set(described.matmul, BIAS_POINTER, a), described.run(1, 1)));
    Problem wrong{{"", F32, F32, F64, COMPUTE_32F}, 0, 0, 16, 8, 24, 0, 1};
    SHOW("scale type", Described(wrong).run(1, 1));
}

// A few launches for a trace, before and after the device is reset.
void layer() {
    for (int life = 0; life < 2; life++) {
        for (Kind kind : {HALF, TENSOR, SINGLE}) Problem{kind, 1, 0, 128, 64, 128, 0, 1}.run(1, 0);
        MUST(cublasDestroy_v2(blas));
        MUST(cudaDeviceReset());
        MUST(cublasCreate_v2(&blas));
    }
}

void missing() {
    Array a(F32, 1);
    float one = 1;
    SHOW("trsm", cublasStrsm_v2(blas, 0, 0, 0, 0, 1, 1, &one, a.device, 1, a.device, 1));
}

int main(int count, char** arguments) {
    const std::pair<std::string, void (*)()> parts[] = {{"gemm", gemm},     {"tiles", tiles},   {"epilogues", epilogues},
                                                        {"level2", level2}, {"level1", level1}, {"mistakes", mistakes},
                                                        {"layer", layer},   {"missing", missing}};
    for (auto& [name, part] : parts)
        if (count == 2 && name == arguments[1]) {
            MUST(cublasCreate_v2(&blas) || cublasLtCreate(&light));
            part();
            MUST(cudaDeviceSynchronize());
            puts(failures ? "FAIL" : "PASS");
            return failures != 0;
        }
    fputs("usage: cublas PART\n", stderr);
    return 2;
}
