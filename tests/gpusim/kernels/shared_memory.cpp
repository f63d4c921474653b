// Part of every kernel library. A thread's copy of the library's thread-local data exists only once it has been used.
extern "C" void* gpusim_touch_shared_memory() {
  thread_local char anchor;
  return &anchor;
}
