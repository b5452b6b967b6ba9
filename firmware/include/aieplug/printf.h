// printf for AI Engine tiles. A call stores its format string's address and its raw arguments in a
// log buffer; the host does the formatting. Needs no library, not even <stdint.h>.
//
//     aieplug::start_log(buffer, 1024);
//     aieplug::printf("row %u took %d cycles\n", aieplug::row(), taken);
//     aieplug::stop_log();
//
// The layout is that of aieplug/log/layout.py. SPDX-License-Identifier: MIT

#ifndef AIEPLUG_PRINTF_H
#define AIEPLUG_PRINTF_H

namespace aieplug::detail {

using Word = unsigned;
static_assert(sizeof(Word) == 4);

constexpr Word magic = 0xA1E10601;  // the low byte is the format's version
constexpr Word mark = 0x60000000, count_shift = 24, max_argument_words = 31;

struct Header {
    Word magic, core_id, sequence, capacity, used, dropped;
};

struct State {
    Header *log;
    Word started;
};

}  // namespace aieplug::detail

extern "C" {

// Where a compiler has no intrinsic for these two, they are left to the linker.
#if defined(__chess__) || defined(__PEANO__)
inline unsigned aieplug_core_id() { return get_coreid(); }
#else
unsigned aieplug_core_id();
#endif

#if defined(__chess__)
inline unsigned long long aieplug_cycles() { return get_cycles(); }
#else
unsigned long long aieplug_cycles();  // for Peano, link firmware/cycles.s
#endif

inline aieplug::detail::State aieplug_log_state{};

inline void aieplug_log_start(void *buffer, unsigned bytes) {
    using namespace aieplug::detail;
    Header *log = bytes < sizeof(Header) ? nullptr : static_cast<Header *>(buffer);
    aieplug_log_state.log = log;
    if (!log) return;
    log->magic = magic;
    log->core_id = aieplug_core_id();
    log->sequence = aieplug_log_state.started++;
    log->capacity = (bytes - sizeof(Header)) / sizeof(Word);
    log->used = log->dropped = 0;
}

inline void aieplug_log_stop() { aieplug_log_state.log = nullptr; }

// All calls of printf share this one function, so a new signature adds no code.
__attribute__((noinline)) inline void aieplug_log_append(const unsigned *record,
                                                         unsigned argument_words) {
    using namespace aieplug::detail;
    Header *log = aieplug_log_state.log;
    if (!log) return;
    const Word used = log->used + 1 + argument_words;
    if (log->dropped || used > log->capacity) {  // none after the first, so a log has no holes
        ++log->dropped;
        return;
    }
    // Volatile, or compilers would bring in memcpy or unroll the loop.
    volatile Word *out = reinterpret_cast<Word *>(log + 1) + log->used;
    *out = mark | argument_words << count_shift | *record;
#if defined(__clang__) && !defined(__chess__)
#pragma clang loop unroll(disable)
#endif
    while (argument_words--) *++out = *++record;
    *const_cast<volatile Word *>(&log->used) = used;
}

}  // extern "C"

namespace aieplug::detail {

enum class Kind { none, integer, wide_integer, real, string, pointer };

template <class T, class... Others>
constexpr bool is_any = (__is_same(T, Others) || ...);
template <class T>
constexpr bool is_pointer = is_any<T, decltype(nullptr)>;
template <class T>
constexpr bool is_pointer<T *> = true;
template <class T>
constexpr bool is_integer =
    __is_enum(T) || is_any<T, bool, char, signed char, unsigned char, short, unsigned short, int,
                           unsigned, long, unsigned long, long long, unsigned long long>;
template <class T>
constexpr bool is_binary64 = is_any<T, double> && sizeof(T) == 8;

template <class T>
constexpr Kind kind_of() {
    if (is_any<T, const char *, char *>) return Kind::string;
    if (is_pointer<T>) return Kind::pointer;
    if (is_integer<T>) return sizeof(T) == 8 ? Kind::wide_integer : Kind::integer;
    // bfloat16 is a built-in type in one compiler and a class in another.
    return is_any<T, float, double> || sizeof(T) == 2 ? Kind::real : Kind::none;
}

// The check calls one of these to stop the compiler, whose message then shows the name.
void printf_has_too_few_arguments();
void printf_has_too_many_arguments();
void printf_does_not_know_this_conversion();
void printf_conversion_needs_an_integer_of_32_bits_or_fewer();
void printf_conversion_needs_a_64_bit_integer();
void printf_conversion_needs_a_float_double_or_bfloat16();
void printf_conversion_needs_a_constant_string();
void printf_conversion_needs_a_pointer();

class Checker {
public:
    constexpr Checker(const char *format, const Kind *kinds, unsigned count)
        : at(format), next(kinds), left(count) {}

    constexpr void check() {
        while (*at)
            if (*at++ == '%' && !skip("%")) conversion();
        if (left) printf_has_too_many_arguments();
    }

private:
    const char *at;
    const Kind *next;
    unsigned left;

    constexpr bool skip(const char *choices) {
        for (; *choices; ++choices)
            if (*at == *choices) return ++at, true;
        return false;
    }

    constexpr void number() {
        if (skip("*")) return take(Kind::integer);
        while (skip("0123456789")) {}
    }

    constexpr void conversion() {
        while (skip("-+ #0")) {}
        number();
        if (skip(".")) number();
        if (skip("c")) return take(Kind::integer);
        if (skip("s")) return take(Kind::string);
        if (skip("p")) return take(Kind::pointer);
        const bool is_long = skip("l");
        if (skip("fFeEgGaA")) return take(Kind::real);
        const bool is_wide = skip(is_long ? "l" : "j");
        if (!is_long && !is_wide && !skip("zt") && skip("h")) skip("h");
        if (!skip("diuoxXbB")) printf_does_not_know_this_conversion();
        take(is_wide ? Kind::wide_integer : Kind::integer);
    }

    constexpr void take(Kind wanted) {
        if (!left--) printf_has_too_few_arguments();
        const Kind given = *next++;
        if (given == wanted || (wanted == Kind::pointer && given == Kind::string)) return;
        if (wanted == Kind::integer) printf_conversion_needs_an_integer_of_32_bits_or_fewer();
        if (wanted == Kind::wide_integer) printf_conversion_needs_a_64_bit_integer();
        if (wanted == Kind::real) printf_conversion_needs_a_float_double_or_bfloat16();
        if (wanted == Kind::string) printf_conversion_needs_a_constant_string();
        printf_conversion_needs_a_pointer();
    }
};

template <class... Arguments>
struct Format {
    using Given = Format;  // naming it so keeps the format out of template deduction
    const char *text;

#if defined(__cpp_consteval)
    consteval Format(const char *format) : text(format) {
        constexpr Kind kinds[] = {kind_of<Arguments>()..., Kind::none};
        Checker(format, kinds, sizeof...(Arguments)).check();
    }
#else
#pragma message("aieplug::printf checks formats only from C++20 on")
    constexpr Format(const char *format) : text(format) {}
#endif
};

template <class T, bool doubles>
constexpr Word words_of =
    kind_of<T>() == Kind::wide_integer || (kind_of<T>() == Kind::real && doubles) ? 2 : 1;

template <bool doubles, class T>
__attribute__((always_inline)) inline Word *put(Word *out, T value) {
    static_assert(kind_of<T>() != Kind::none, "printf takes numbers, constant strings and pointers");
    unsigned long long bits = 0;
    if constexpr (is_pointer<T>) {
        bits = reinterpret_cast<__UINTPTR_TYPE__>(value);
    } else if constexpr (is_integer<T>) {
        bits = static_cast<unsigned long long>(value);
    } else if constexpr (is_binary64<T>) {
        __builtin_memcpy(&bits, &value, sizeof value);
    } else if constexpr (doubles) {
        return put<true>(out, static_cast<double>(static_cast<float>(value)));
    } else {
        const float real = static_cast<float>(value);
        Word word;
        __builtin_memcpy(&word, &real, sizeof word);
        bits = word;
    }
    *out++ = static_cast<Word>(bits);
    if constexpr (words_of<T, doubles> == 2) *out++ = static_cast<Word>(bits >> 32);
    return out;
}

}  // namespace aieplug::detail

namespace aieplug {

// Empties a buffer, aligned to 4 bytes, and sends this core's records there. Its header takes 24.
inline void start_log(void *buffer, unsigned bytes) { aieplug_log_start(buffer, bytes); }

// Call this before the buffer goes to DMA. Until the next start_log, printf writes nothing.
inline void stop_log() { aieplug_log_stop(); }

// The physical column, which counts from the device's west edge and not from the partition's.
inline unsigned column() { return aieplug_core_id() >> 16 & 0x7F; }
inline unsigned row() { return aieplug_core_id() & 0x1F; }
inline unsigned long long cycles() { return aieplug_cycles(); }

template <class... Arguments>
__attribute__((always_inline)) inline void printf(
    typename detail::Format<Arguments...>::Given format, Arguments... arguments) {
    using namespace detail;
    // Reals stay binary32 unless one is a double. The host tells which from the record's length.
    [[maybe_unused]] constexpr bool doubles = (is_binary64<Arguments> || ...);
    constexpr Word words = (0 + ... + words_of<Arguments, doubles>);
    static_assert(words <= max_argument_words, "printf takes at most 31 words of arguments");
    Word record[1 + words];
    [[maybe_unused]] Word *out = put<false>(record, format.text);
    ((out = put<doubles>(out, arguments)), ...);
    aieplug_log_append(record, words);
}

}  // namespace aieplug

#endif
