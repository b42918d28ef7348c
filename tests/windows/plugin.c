/* A DLL with static and thread-local data, for the tests to load. It has its own copy of libgcc. */
static void *volatile in_data;
static _Thread_local void *volatile in_thread_data[1000];

__declspec(dllexport) void *volatile *plugin_data(void);
__declspec(dllexport) void *volatile *plugin_thread_data(void);

void *volatile *plugin_data(void) {
    return &in_data;
}

void *volatile *plugin_thread_data(void) {
    return &in_thread_data[999];
}
