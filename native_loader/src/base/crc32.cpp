// A CRC is the remainder of a polynomial over bits, divided by a fixed one. Polynomials are kept
// with their bits reversed, so the highest bit of 32 stands for x^0.
#include "base/crc32.h"

#ifdef __x86_64__
#include <immintrin.h>
#endif

#include <array>
#include <cstring>
#include <utility>

#include "base/system.h"

namespace unity {
namespace {

// Takes and returns a remainder. A CRC is its complement.
using Divider = uint32_t (*)(std::string_view bytes, uint32_t remainder);

constexpr uint32_t times_x(uint32_t remainder) {
    return remainder >> 1 ^ (remainder & 1 ? 0xedb88320 : 0);
}

constexpr uint32_t product(uint32_t a, uint32_t b) {
    uint32_t sum = 0;
    for (; a; a <<= 1, b = times_x(b)) sum ^= a >> 31 ? b : 0;
    return sum;
}

constexpr uint32_t power_of_x(uint64_t exponent) {
    uint32_t power = 1u << 31;
    for (uint32_t square = 1u << 30; exponent; exponent >>= 1, square = product(square, square)) {
        if (exponent & 1) power = product(power, square);
    }
    return power;
}

// Row k has the effect of a byte that is followed by k more.
constexpr auto tables = [] {
    std::array<std::array<uint32_t, 256>, 8> rows{};
    for (uint32_t byte = 0; byte < 256; ++byte) {
        uint32_t remainder = byte;
        for (auto& row : rows) {
            for (int bit = 0; bit < 8; ++bit) remainder = times_x(remainder);
            row[byte] = remainder;
        }
    }
    return rows;
}();

uint64_t first_word(std::string_view bytes) {
    uint64_t word;
    std::memcpy(&word, bytes.data(), sizeof(word));
    return word;
}

uint32_t divide_by_tables(std::string_view bytes, uint32_t remainder) {
    for (; bytes.size() >= 8; bytes.remove_prefix(8)) {
        const uint64_t word = first_word(bytes) ^ std::exchange(remainder, 0);
#pragma GCC unroll 8
        for (int i = 0; i < 8; ++i) remainder ^= tables[7 - i][word >> 8 * i & 255];
    }
    for (const uint8_t byte : bytes)
        remainder = remainder >> 8 ^ tables[0][(remainder ^ byte) & 255];
    return remainder;
}

#ifdef __x86_64__

// Carry-less multiplication *folds* 16 bytes: it gives 16 that leave the same remainder when they
// stand some distance later, where they are added to the data. Only the last 16 are then divided.
// Eight such lanes are folded side by side, as each must wait for its own last product.
constexpr int lane_bytes = 16, num_lanes = 8, round_bytes = num_lanes * lane_bytes;

// Returns the factors for a lane's two halves. A product of reversed polynomials comes out one bit
// short, and a factor of 32 bits in a word of 64 stands for itself times x^32.
template <int distance_bytes>
__m128i fold_factors() {
    constexpr uint32_t first = power_of_x(8 * distance_bytes + 31);
    constexpr uint32_t second = power_of_x(8 * distance_bytes - 33);
    return _mm_set_epi64x(second, first);
}

__attribute__((target("pclmul"))) __m128i fold(__m128i lane, __m128i factors) {
    return _mm_clmulepi64_si128(lane, factors, 0x00) ^ _mm_clmulepi64_si128(lane, factors, 0x11);
}

// Folds `lanes` through `bytes`, which are whole rounds.
using Folder = void (*)(std::string_view bytes, __m128i* lanes);

__attribute__((target("pclmul"))) void fold_singly(std::string_view bytes, __m128i* lanes) {
    const __m128i factors = fold_factors<round_bytes>();
    __m128i own[num_lanes];
    std::memcpy(own, lanes, round_bytes);
    for (; !bytes.empty(); bytes.remove_prefix(round_bytes)) {
        const auto* data = reinterpret_cast<const __m128i*>(bytes.data());
#pragma GCC unroll 8
        for (int i = 0; i < num_lanes; ++i)
            own[i] = fold(own[i], factors) ^ _mm_loadu_si128(data + i);
    }
    std::memcpy(lanes, own, round_bytes);
}

__attribute__((target("avx2,pclmul,vpclmulqdq"))) void fold_in_pairs(std::string_view bytes,
                                                                     __m128i* lanes) {
    const __m256i factors = _mm256_broadcastsi128_si256(fold_factors<round_bytes>());
    __m256i pairs[num_lanes / 2];
    std::memcpy(pairs, lanes, round_bytes);
    for (; !bytes.empty(); bytes.remove_prefix(round_bytes)) {
        const auto* data = reinterpret_cast<const __m256i*>(bytes.data());
#pragma GCC unroll 4
        for (int i = 0; i < num_lanes / 2; ++i) {
            pairs[i] = _mm256_clmulepi64_epi128(pairs[i], factors, 0x00) ^
                       _mm256_clmulepi64_epi128(pairs[i], factors, 0x11) ^
                       _mm256_loadu_si256(data + i);
        }
    }
    std::memcpy(lanes, pairs, round_bytes);
}

template <Folder fold_rounds>
__attribute__((target("pclmul"))) uint32_t divide_by_folding(std::string_view bytes,
                                                             uint32_t remainder) {
    const size_t whole_bytes = bytes.size() / round_bytes * round_bytes;
    if (whole_bytes == 0) return divide_by_tables(bytes, remainder);
    __m128i lanes[num_lanes];
    std::memcpy(lanes, bytes.data(), round_bytes);
    lanes[0] ^= _mm_cvtsi32_si128(static_cast<int>(remainder));
    fold_rounds(bytes.substr(round_bytes, whole_bytes - round_bytes), lanes);
    for (int i = 1; i < num_lanes; ++i) lanes[i] ^= fold(lanes[i - 1], fold_factors<lane_bytes>());
    const auto* last = reinterpret_cast<const char*>(&lanes[num_lanes - 1]);
    return divide_by_tables(bytes.substr(whole_bytes), divide_by_tables({last, lane_bytes}, 0));
}

#elif defined(__aarch64__)

// Assembly, because the compilers differ in how one function may use the intrinsic.
uint32_t divide_by_instruction(std::string_view bytes, uint32_t remainder) {
    for (; bytes.size() >= 8; bytes.remove_prefix(8)) {
        asm(".arch_extension crc\n\tcrc32x %w0, %w0, %x1"
            : "+r"(remainder)
            : "r"(first_word(bytes)));
    }
    return divide_by_tables(bytes, remainder);
}

#endif

Divider best_divider() {
    [[maybe_unused]] const CpuFeatures cpu = cpu_features();
#ifdef __x86_64__
    if (cpu.wide_carryless_multiply) return divide_by_folding<fold_in_pairs>;
    if (cpu.carryless_multiply) return divide_by_folding<fold_singly>;
#elif defined(__aarch64__)
    if (cpu.crc32) return divide_by_instruction;
#endif
    return divide_by_tables;
}

}  // namespace

uint32_t crc32(std::string_view bytes, uint32_t crc) {
    static const Divider divide = best_divider();
    return ~divide(bytes, ~crc);
}

uint32_t join_crc32(uint32_t first, uint32_t second, uint64_t second_size_bytes) {
    return product(first, power_of_x(8 * second_size_bytes)) ^ second;
}

}  // namespace unity
