/* Stands between a test program and the C library's file calls, to make a chosen one fail. Include it in one file. */
#ifndef TESTS_SUPPORT_IO_FAULTS_H
#define TESTS_SUPPORT_IO_FAULTS_H

#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdio.h>
#include <sys/stat.h>
#include <sys/uio.h>
#include <unistd.h>

typedef enum {
    FAULT_NONE,
    FAULT_ONCE, /* the call fails */
    FAULT_FULL, /* the write and every later one find the disk full */
    FAULT_LOST, /* the write reports success, and never lands */
} fault_kind;

static _Atomic fault_kind fault;
static atomic_long fault_at, fault_calls;

typedef enum { CALL_OTHER, CALL_CREATES, CALL_WRITES } call_kind;

static bool call_fails(call_kind call) {
    if (fault == FAULT_NONE || (fault == FAULT_FULL && call == CALL_OTHER) ||
        (fault == FAULT_LOST && call != CALL_WRITES))
        return false;
    long number = fault_calls++;
    bool fails = fault == FAULT_FULL ? number >= fault_at : number == fault_at;
    if (fails)
        errno = fault == FAULT_FULL ? ENOSPC : EIO;
    return fails;
}

#define REAL(name) ((__typeof__(&(name)))dlsym(RTLD_NEXT, #name))

/* NOLINTBEGIN(readability-inconsistent-declaration-parameter-name): the library's own names are reserved */
ssize_t pwrite(int fd, const void *data, size_t size, off_t offset) {
    if (call_fails(CALL_WRITES))
        return fault == FAULT_LOST ? (ssize_t)size : -1;
    return REAL(pwrite)(fd, data, size, offset);
}

ssize_t pread(int fd, void *into, size_t size, off_t offset) {
    return call_fails(CALL_OTHER) ? -1 : REAL(pread)(fd, into, size, offset);
}

ssize_t preadv(int fd, const struct iovec *parts, int count, off_t offset) {
    return call_fails(CALL_OTHER) ? -1 : REAL(preadv)(fd, parts, count, offset);
}

int open(const char *path, int flags, ...) {
    return call_fails(flags & O_CREAT ? CALL_CREATES : CALL_OTHER) ? -1 : openat(AT_FDCWD, path, flags, 0666);
}

int fsync(int fd) {
    return call_fails(CALL_CREATES) ? -1 : REAL(fsync)(fd);
}

int ftruncate(int fd, off_t size) {
    return call_fails(CALL_CREATES) ? -1 : REAL(ftruncate)(fd, size);
}

int mkdir(const char *path, mode_t mode) {
    return call_fails(CALL_CREATES) ? -1 : mkdirat(AT_FDCWD, path, mode);
}

int rename(const char *from, const char *to) {
    return call_fails(CALL_CREATES) ? -1 : renameat(AT_FDCWD, from, AT_FDCWD, to);
}

int symlink(const char *target, const char *path) {
    return call_fails(CALL_CREATES) ? -1 : symlinkat(target, AT_FDCWD, path);
}

int unlink(const char *path) {
    return call_fails(CALL_OTHER) ? -1 : unlinkat(AT_FDCWD, path, 0);
}
/* NOLINTEND(readability-inconsistent-declaration-parameter-name) */

#endif
