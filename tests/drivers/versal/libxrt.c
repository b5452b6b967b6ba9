/* A stand-in for libxrt_coreutil, with XRT's names, states and error conventions.
 *
 * Its one design is that of design.py. An iteration of graph "g" takes four words from g.in,
 * multiplies them by its gain and puts them on g.out; g.log repeats what g.text was sent.
 * A buffer has a host copy and a device copy, so a missing sync gives stale data.
 */
#include <errno.h>
#include <stdarg.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define FAIL(number) return errno = (number), -1
#define IS(a, b) (strcmp(a, b) == 0)

int open_handles, buffers_made;
volatile int unblock; /* ends a wait that a real board would never end */

typedef struct { char *host, *device; size_t size; unsigned group; } Buffer;
typedef struct { Buffer *from, *to; int count; float factor; uint64_t bias; int state; } Run;
typedef struct { const char *name; int direction, used, moved; int32_t *words[1024]; } Port;

enum { IN, OUT, TEXT, LOG };
static Port ports[] = {{"g.in", 2}, {"g.out", 3}, {"g.text", 2}, {"g.log", 3}};
static enum { STOPPED, RUNNING, SUSPENDED, ENDED } state;
static int32_t gain, total;
static int iterations; /* left to run; negative for ever */
static unsigned char loaded[16];
static uint64_t counters[4];

static void *make(size_t size) { open_handles++; return calloc(1, size); }
static int drop(void *handle) { open_handles--; free(handle); return 0; }

static Port *port_named(const char *name) {
    for (int i = 0; i < 4; i++) if (IS(ports[i].name, name)) return &ports[i];
    return NULL;
}
static int queued(int port) { return ports[port].used - ports[port].moved; }
static int32_t *next(int port) { return ports[port].words[ports[port].moved++]; }

static void advance(void) {
    while (state == RUNNING && iterations && queued(IN) >= 4 && queued(OUT) >= 4) {
        for (int i = 0; i < 4; i++) total += *next(OUT) = *next(IN) * gain;
        iterations--;
    }
    while (queued(TEXT) && queued(LOG)) *next(LOG) = *next(TEXT);
}

void *xrtDeviceOpen(unsigned index) {
    if (index == 9) abort();
    if (index) return errno = ENODEV, NULL;
    return make(1);
}
int xrtDeviceClose(void *device) { return drop(device); }
int xrtDeviceLoadXclbin(void *device, const char *xclbin) {
    if (!IS(xclbin, "xclbin2")) FAIL(EINVAL);
    memcpy(loaded, xclbin + 416, 16);
    for (int i = 0; i < 4; i++) ports[i].used = ports[i].moved = 0;
    state = STOPPED, gain = 1, total = 0, unblock = 0;
    return 0;
}

void *xrtBOAlloc(void *device, size_t size, uint64_t flags, unsigned group) {
    if (size > 1 << 30) return errno = ENOMEM, NULL;
    Buffer *buffer = make(sizeof *buffer);
    buffers_made++;
    *buffer = (Buffer){memset(malloc(size), 0xAA, size), memset(malloc(size), 0xBB, size), size, group};
    return buffer;
}
void *xrtBOMap(Buffer *buffer) { return buffer->host; }
int xrtBOSync(Buffer *buffer, int direction, size_t size, size_t offset) {
    if (direction > 1 || offset + size > buffer->size) FAIL(EINVAL);
    char *host = buffer->host + offset, *device = buffer->device + offset;
    memcpy(direction ? host : device, direction ? device : host, size);
    return 0;
}
int xrtBOFree(Buffer *buffer) {
    free(memset(buffer->host, 0xDD, buffer->size)), free(buffer->device);
    return drop(buffer);
}

void *xrtGraphOpen(void *device, const void *uuid, const char *name) {
    if (memcmp(uuid, loaded, 16) || !IS(name, "g")) return errno = EINVAL, NULL;
    return make(1);
}
void xrtGraphClose(void *graph) { drop(graph); }
int xrtGraphReset(void *graph) { state = STOPPED; return 0; }
int xrtGraphRun(void *graph, int count) {
    if (state != STOPPED) FAIL(EINVAL);
    state = RUNNING, iterations = count ? count : -1;
    advance();
    return 0;
}
int xrtGraphWaitDone(void *graph, int milliseconds) {
    if (state == STOPPED) return 0;
    if (state != RUNNING) FAIL(EINVAL);
    if (iterations) { usleep(1000 * milliseconds); FAIL(ETIME); }
    state = STOPPED;
    return 0;
}
int xrtGraphSuspend(void *graph) { if (state != RUNNING) FAIL(EINVAL); state = SUSPENDED; return 0; }
int xrtGraphWait(void *graph, uint64_t cycles) { if (!cycles) abort(); return xrtGraphSuspend(graph); }
int xrtGraphResume(void *graph) {
    if (state != SUSPENDED) FAIL(EINVAL);
    state = RUNNING;
    advance();
    return 0;
}
int xrtGraphEnd(void *graph, uint64_t cycles) {
    if (state != RUNNING && state != (cycles ? SUSPENDED : STOPPED)) FAIL(EINVAL);
    state = ENDED;
    return 0;
}
uint64_t xrtGraphTimeStamp(void *graph) { return (1ull << 40) + ports[OUT].moved; }
int xrtGraphUpdateRTP(void *graph, const char *port, const char *data, size_t size) {
    if (!IS(port, "g.k.in[1]") || size != 4) FAIL(EINVAL);
    memcpy(&gain, data, 4);
    return 0;
}
int xrtGraphReadRTP(void *graph, const char *port, char *data, size_t size) {
    if (!IS(port, "g.k.inout[0]") || size != 4) FAIL(EINVAL);
    memcpy(data, &total, 4);
    return 0;
}

int queue(void *, Buffer *, const char *, int, size_t, size_t)
    __asm__("_Z14xrtSyncBOAIENBPvS_PKc18xclBOSyncDirectionmm");
int queue(void *device, Buffer *buffer, const char *name, int direction, size_t size, size_t offset) {
    Port *port = port_named(name);
    if (!port || direction != port->direction || size % 4 || offset % 4) FAIL(EINVAL);
    if (offset + size > buffer->size || port->used + size / 4 > 1024) FAIL(EINVAL);
    for (size_t at = 0; at < size; at += 4)
        port->words[port->used++] = (int32_t *)(buffer->device + offset + at);
    advance();
    return 0;
}
int await(void *, const char *) __asm__("_Z11xrtGMIOWaitPvPKc");
int await(void *device, const char *name) {
    while (queued(port_named(name) - ports) && !unblock) usleep(1000);
    return 0;
}

int start(void *, int, const char *, const char *, uint32_t) __asm__("_Z20xrtAIEStartProfilingPviPKcS1_j");
int start(void *device, int option, const char *first, const char *second, uint32_t value) {
    if (!port_named(first) || (option == 2 && !port_named(second))) FAIL(EINVAL);
    open_handles++;
    counters[option] = (uint64_t)option << 32 | value;
    return option;
}
uint64_t read_counter(void *, int) __asm__("_Z19xrtAIEReadProfilingPvi");
uint64_t read_counter(void *device, int counter) { return counters[counter] + ports[OUT].moved; }
void stop(void *, int) __asm__("_Z19xrtAIEStopProfilingPvi");
void stop(void *device, int counter) { open_handles--; }

/* to[i] = from[i] * factor + (bias >> 32). A count of -1 never ends, and one of -2 fails. */
void *xrtPLKernelOpen(void *device, const void *uuid, const char *name) {
    if (memcmp(uuid, loaded, 16) || !IS(name, "scale:{scale_0}")) return errno = EINVAL, NULL;
    return make(1);
}
int xrtKernelClose(void *kernel) { return drop(kernel); }
int xrtKernelArgGroupId(void *kernel, int index) { return index == 2; }
void *xrtRunOpen(void *kernel) { return make(sizeof(Run)); }
int xrtRunSetArg(Run *run, int index, ...) {
    va_list value;
    va_start(value, index);
    if (index == 0) run->from = va_arg(value, Buffer *);
    if (index == 2) run->to = va_arg(value, Buffer *);
    if (index == 3) run->count = va_arg(value, int);
    if (index == 4) run->factor = va_arg(value, double);
    if (index == 5) run->bias = va_arg(value, uint64_t);
    va_end(value);
    return 0;
}
int xrtRunStart(Run *run) {
    if (run->from->group != 0 || run->to->group != 1) FAIL(EINVAL);
    int32_t *from = (int32_t *)run->from->device, *to = (int32_t *)run->to->device;
    for (int i = 0; i < run->count; i++) to[i] = from[i] * (double)run->factor + (run->bias >> 32);
    run->state = run->count == -1 ? 8 : run->count == -2 ? 5 : 4;
    return 0;
}
int xrtRunWaitFor(Run *run, unsigned milliseconds) {
    if (!milliseconds) abort();
    if (run->state == 8) usleep(1000 * milliseconds);
    return run->state;
}
int xrtRunClose(Run *run) { if (run->state == 8) abort(); return drop(run); }
