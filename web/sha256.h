// SHA-256, as FIPS 180-4 defines it. The browser's own would copy the whole model first, and is
// absent from a page that is served over plain HTTP.
#pragma once

#include <array>
#include <cmath>
#include <cstdint>
#include <cstdio>
#include <string>
#include <string_view>

class Sha256 {
  public:
    // Returns the digest in hexadecimal.
    static std::string of(std::string_view bytes) {
        const size_t whole_bytes = bytes.size() - bytes.size() % block_bytes;
        std::string tail = std::string(bytes.substr(whole_bytes)) + '\x80';
        while (tail.size() % block_bytes != block_bytes - 8) tail += '\0';
        const uint64_t num_bits = uint64_t{8} * bytes.size();
        for (int shift = 56; shift >= 0; shift -= 8) tail += static_cast<char>(num_bits >> shift);

        Sha256 hash;
        for (size_t at = 0; at < whole_bytes; at += block_bytes) hash.add_block(&bytes[at]);
        for (size_t at = 0; at < tail.size(); at += block_bytes) hash.add_block(&tail[at]);
        char digits[65];
        for (int i = 0; i < 8; ++i) std::snprintf(digits + 8 * i, 9, "%08x", hash.state_[i]);
        return digits;
    }

  private:
    static constexpr size_t block_bytes = 64;

    // The constants are the fractions of the square and cube roots of the first primes.
    Sha256() {
        const auto fraction = [](double root) { return uint32_t(std::fmod(root, 1) * 0x1p32); };
        for (int number = 2, found = 0; found < 64; ++number) {
            int divisor = 2;
            while (number % divisor) ++divisor;
            if (divisor < number) continue;
            if (found < 8) state_[found] = fraction(std::sqrt(number));
            constants_[found++] = fraction(std::cbrt(number));
        }
    }

    static uint32_t turn(uint32_t word, int bits) { return word >> bits | word << (32 - bits); }

    void add_block(const char* block) {
        uint32_t words[64];
        __builtin_memcpy(words, block, block_bytes);
        for (int i = 0; i < 16; ++i) words[i] = __builtin_bswap32(words[i]);
        for (int i = 16; i < 64; ++i) {
            const uint32_t far = words[i - 15], near = words[i - 2];
            words[i] = words[i - 16] + (turn(far, 7) ^ turn(far, 18) ^ far >> 3) + words[i - 7] +
                       (turn(near, 17) ^ turn(near, 19) ^ near >> 10);
        }
        std::array<uint32_t, 8> mixed = state_;
#pragma unroll 8
        for (int i = 0; i < 64; ++i) {
            const auto [a, b, c, d, e, f, g, h] = mixed;
            const uint32_t choice = (e & f) ^ (~e & g), majority = (a & b) ^ (a & c) ^ (b & c);
            const uint32_t first =
                h + (turn(e, 6) ^ turn(e, 11) ^ turn(e, 25)) + choice + constants_[i] + words[i];
            const uint32_t second = (turn(a, 2) ^ turn(a, 13) ^ turn(a, 22)) + majority;
            mixed = {first + second, a, b, c, d + first, e, f, g};
        }
        for (int i = 0; i < 8; ++i) state_[i] += mixed[i];
    }

    std::array<uint32_t, 8> state_;
    std::array<uint32_t, 64> constants_;
};
