/* The models' one memory budget, and the lives of their instances. */
#include "base/os.h"
#include "serve/roster.h"
#include "serve/threads.h"

/* How long a load waits for a busy model to fall idle. */
static const double PATIENCE_SECONDS = 10;

static size_t tenancy_of(const gk_manager *m, uint64_t serial) {
    size_t index = 0;
    while (m->tenancies.items[index].serial != serial)
        index++;
    return index;
}

void gk_instance_admit(gk_manager *m, gk_served *served, gk_instance *instance) {
    instance->served = served;
    instance->serial = ++m->serial;
    instance->holders = 1;
    GK_PUSH(&m->tenancies, (struct gk_tenancy){instance->serial, 0, served});
}

void gk_instance_release(gk_manager *m, gk_instance *instance) {
    if (!instance || --instance->holders)
        return;
    uint64_t serial = instance->serial;
    pthread_mutex_unlock(&m->lock);
    gk_instance_free(instance);
    pthread_mutex_lock(&m->lock);
    size_t index = tenancy_of(m, serial);
    GK_REMOVE_AT(&m->tenancies, index);
    pthread_cond_broadcast(&m->changed);
}

void gk_served_retire(gk_manager *m, gk_served *served) {
    gk_instance *instance = served->current;
    served->current = NULL;
    if (!gk_load_is_running(served->load))
        gk_load_forget(served);
    gk_instance_release(m, instance);
}

bool gk_served_holds_memory(const gk_manager *m, const gk_served *served, uint64_t serial) {
    for (size_t i = 0; i < m->tenancies.count; i++)
        if (m->tenancies.items[i].served == served && m->tenancies.items[i].serial <= serial)
            return true;
    return false;
}

static uint64_t claimed_by_others(const gk_manager *m, const gk_served *served) {
    uint64_t bytes = 0;
    for (size_t i = 0; i < m->tenancies.count; i++)
        bytes += m->tenancies.items[i].served == served ? 0 : m->tenancies.items[i].share;
    return bytes;
}

uint64_t gk_memory_claimed(const gk_manager *m) {
    return claimed_by_others(m, NULL);
}

/* The idle model that was used longest ago, and the bytes of all idle ones. */
static gk_served *idlest(const gk_manager *m, uint64_t *idle_bytes) {
    gk_served *oldest = NULL;
    *idle_bytes = 0;
    for (size_t i = 0; i < m->served.count; i++) {
        gk_served *served = m->served.items[i];
        if (!served->current || served->requests || gk_load_is_running(served->load))
            continue;
        *idle_bytes += served->current->share;
        if (!oldest || served->used_at < oldest->used_at)
            oldest = served;
    }
    return oldest;
}

static bool loads_hold_memory(const gk_manager *m) {
    for (size_t i = 0; i < m->loads.count; i++) {
        const gk_instance *loading = m->loads.items[i]->instance;
        if (loading && loading->share)
            return true;
    }
    return false;
}

/* The instance that this one replaces does not count: it goes as soon as this one is ready. */
void gk_memory_claim(gk_manager *m, gk_instance *instance, uint64_t wanted) {
    uint64_t room, idle_bytes;
    for (double deadline = gk_now() + PATIENCE_SECONDS;;) {
        room = m->budget - GK_MIN(m->budget, claimed_by_others(m, instance->served));
        gk_served *idle = idlest(m, &idle_bytes);
        if (room < wanted / 2 && loads_hold_memory(m)) /* a download may take long, but it will end */
            deadline = gk_now() + PATIENCE_SECONDS;
        bool late = gk_now() > deadline, takes_less = late && !instance->settings.ram;
        if (room >= wanted || instance->cancelled)
            break;
        if (idle && (room + idle_bytes >= wanted || takes_less)) {
            gk_manager_notify(m, "%s gives way to %s", idle->name, instance->served->name);
            gk_served_retire(m, idle);
        } else if (late) {
            break;
        } else {
            gk_wait_briefly(&m->changed, &m->lock);
        }
    }
    instance->share = m->tenancies.items[tenancy_of(m, instance->serial)].share = GK_MIN(room, wanted);
}
