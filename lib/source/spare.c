#include "source/spare.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <string.h>
#include <unistd.h>

enum { MAX_SPARES = 16, SPARE_SECONDS = 3 };

struct gk_spare {
    int fd;
    struct sockaddr_storage address;
};

void gk_spares_close(void *source) {
    gk_source *own = source;
    for (size_t i = 0; i < own->spares.count; i++)
        close(own->spares.items[i].fd);
    own->spares.count = 0;
}

static int new_socket(const struct curl_sockaddr *address) {
    int fd = socket(address->family, address->socktype, address->protocol);
    if (fd >= 0) {
        fcntl(fd, F_SETFD, FD_CLOEXEC);
        fcntl(fd, F_SETFL, O_NONBLOCK);
    }
    return fd;
}

static void open_spares(gk_source *source, const struct curl_sockaddr *address, int count) {
    while (count-- > 0 && source->spares.count < MAX_SPARES) {
        struct gk_spare spare = {new_socket(address), {0}};
        if (spare.fd < 0)
            break;
        memcpy(&spare.address, &address->addr, address->addrlen);
        if (connect(spare.fd, &address->addr, address->addrlen) == 0 || errno == EINPROGRESS)
            GK_PUSH(&source->spares, spare);
        else
            close(spare.fd);
    }
    gk_source_unpost(source, gk_spares_close, source);
    gk_source_post(source, SPARE_SECONDS, gk_spares_close, source);
}

/* Only one that has connected, and that the server has not closed since. */
static int take_spare(gk_source *source, const struct curl_sockaddr *address) {
    for (size_t i = 0; i < source->spares.count; i++) {
        struct pollfd state = {source->spares.items[i].fd, POLLIN | POLLOUT, 0};
        if (memcmp(&source->spares.items[i].address, &address->addr, address->addrlen) == 0 &&
            poll(&state, 1, 0) == 1 && state.revents == POLLOUT) {
            source->spares.items[i] = source->spares.items[--source->spares.count];
            return state.fd;
        }
    }
    return -1;
}

static curl_socket_t open_socket(void *user, curlsocktype purpose, struct curl_sockaddr *address) {
    (void)purpose;
    gk_spare_use *use = user;
    int fd = take_spare(use->source, address);
    use->taken = fd >= 0;
    if (use->wanted > 0 && !use->source->spares.count && !use->taken)
        open_spares(use->source, address, use->wanted);
    return use->taken ? fd : new_socket(address);
}

static int socket_state(void *user, curl_socket_t fd, curlsocktype purpose) {
    (void)fd;
    (void)purpose;
    return ((const gk_spare_use *)user)->taken ? CURL_SOCKOPT_ALREADY_CONNECTED : CURL_SOCKOPT_OK;
}

void gk_spares_offer(CURL *easy, gk_spare_use *use) {
    curl_easy_setopt(easy, CURLOPT_OPENSOCKETFUNCTION, open_socket);
    curl_easy_setopt(easy, CURLOPT_OPENSOCKETDATA, use);
    curl_easy_setopt(easy, CURLOPT_SOCKOPTFUNCTION, socket_state);
    curl_easy_setopt(easy, CURLOPT_SOCKOPTDATA, use);
}
