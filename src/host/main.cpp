// Usage: compart-host LIBRARY
// Only the process back end starts it, with the descriptors that wire.hpp lists. The name is for ps.

extern "C" int compart_host_main();

int main() { return compart_host_main(); }
