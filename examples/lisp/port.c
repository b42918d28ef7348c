/* Ports. One that the program drops is closed by its kind's destructor.
 *
 * Under `finalize=auto` that runs inside some later allocation. It is safe there, since it touches
 * nothing but its own port. */
#include "text.h"

#include <errno.h>
#include <string.h>

static size_t open_ports;
static bool lost_output;

/* Returns false if what was written could not be. */
static bool close_file(struct port *port) {
    FILE *file = port->source.file;
    if (!file) return true;
    port->source.file = NULL;
    open_ports--;
    loam_report_external(self, -BUFSIZ);
    bool failed = ferror(file);
    return (fclose(file) == 0 && !failed) || !port->is_output;
}

/* There is nowhere to raise an error, so it waits for the exit status. */
static void destroy_port(loam_thread *thread, void *port, void *data) {
    (void)thread, (void)data;
    if (!close_file(port)) lost_output = true;
}

void define_ports(loam_heap *heap) {
    if (!loam_set_destructor(heap, types[PORT].kind, destroy_port, NULL)) out_of_memory();
}

value open_port(const value *name, bool is_output) {
    if (strlen(as_string(*name)->bytes) != as_string(*name)->length) fail(*name, "bad file name");
    struct port *port = allocate(PORT, sizeof *port);
    LOAM_LOCAL(self, port);
    const char *mode = is_output ? "w" : "r";
    FILE *file = fopen(as_string(*name)->bytes, mode);
    if (!file && (errno == EMFILE || errno == ENFILE)) { /* dead ports may hold the descriptors */
        loam_collect(self, LOAM_FULL);
        file = fopen(as_string(*name)->bytes, mode);
    }
    if (!file) fail(*name, "%s", strerror(errno));
    port->source = (struct source){.file = file, .line = 1};
    port->is_output = is_output;
    open_ports++;
    loam_report_external(self, BUFSIZ); /* its buffer */
    return (value)port;
}

struct source *port_source(value v, bool is_output) {
    struct port *port = as_object(v, PORT);
    if (port->is_output != is_output)
        fail(v, "expected an %s port", is_output ? "output" : "input");
    if (!port->source.file) fail(v, "the port is closed");
    return &port->source;
}

void close_port(value port) {
    if (!close_file(as_object(port, PORT))) fail(port, "cannot write");
}

bool close_all_ports(void) {
    if (open_ports) loam_finalize_all(self);
    return !lost_output;
}
