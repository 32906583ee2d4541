// A tool that checks the table against the header: each exported function must reach the slot of
// its name with all of its arguments, and return what that returns. The build defines the lists.
#include <dlfcn.h>
#include <hsa/hsa_api_trace.h>

#include <cstdio>
#include <cstdlib>
#include <tuple>
#include <type_traits>
#include <vector>

using Bytes = std::vector<std::vector<char>>;
static Bytes seen;
static int checked;

template <typename T> static std::vector<char> bytes(const T &value) {
  return {reinterpret_cast<const char *>(&value), reinterpret_cast<const char *>(&value + 1)};
}

template <typename T> static T pattern() {
  static unsigned char next;
  T value;
  memset(&value, std::is_same_v<T, bool> ? 1 : next++ | 0x80, sizeof value);
  return value;
}

template <typename R, typename... A> static R probe(A... arguments) {
  seen = {bytes(arguments)..., {}};
  if constexpr (!std::is_void_v<R>) {
    R result = pattern<R>();
    seen.back() = bytes(result);
    return result;
  }
}

template <typename R, typename... A> static void check(R (*&slot)(A...), const char *name) {
  auto exported = reinterpret_cast<R (*)(A...)>(dlsym(RTLD_DEFAULT, name));
  if (!slot) printf("the slot of %s is empty\n", name);
  if (!exported) return void(printf("only the table has %s\n", name));
  auto before = slot;
  slot = probe<R, A...>;
  seen.clear();
  Bytes given = std::apply(
      [&](A... arguments) -> Bytes {
        if constexpr (std::is_void_v<R>) return exported(arguments...), Bytes{bytes(arguments)..., {}};
        else return {bytes(arguments)..., bytes(exported(arguments...))};
      },
      std::tuple<A...>{pattern<A>()...});
  slot = before;
  if (seen == given) checked++;
  else printf("%s does not reach its slot with its arguments\n", name);
}

template <typename T> static void check_version(const char *name, const T *part, uint32_t major) {
  bool is_right = part->version.major_id == major && part->version.minor_id >= sizeof(T);
  printf("the version of %s is %s\n", name, is_right ? "right" : "wrong");
}

extern "C" bool OnLoad(HsaApiTable *table, uint64_t, uint64_t, const char *const *) {
  setlinebuf(stdout);
  check_version("the root", table, HSA_API_TABLE_MAJOR_VERSION);
  check_version("core", table->core_, HSA_CORE_API_TABLE_MAJOR_VERSION);
  check_version("amd_ext", table->amd_ext_, HSA_AMD_EXT_API_TABLE_MAJOR_VERSION);
  check_version("image_ext", table->image_ext_, HSA_IMAGE_API_TABLE_MAJOR_VERSION);
  check_version("tools", table->tools_, HSA_TOOLS_API_TABLE_MAJOR_VERSION);
  check_version("pc_sampling_ext", table->pc_sampling_ext_, HSA_PC_SAMPLING_API_TABLE_MAJOR_VERSION);
#define CHECK(name) check(part->name##_fn, #name);
  { auto *part = table->core_; CORE(CHECK) }
  { auto *part = table->amd_ext_; AMD_EXT(CHECK) }
  { auto *part = table->finalizer_ext_; FINALIZER_EXT(CHECK) }
  { auto *part = table->image_ext_; IMAGE_EXT(CHECK) }
  printf("%d functions reach their slots\n", checked);
  // ROCr's exports for PC sampling bypass their table.
  if (auto *part = table->pc_sampling_ext_; getenv("CHECK_SAMPLING")) {
    PC_SAMPLING_EXT(CHECK)
    printf("%d functions reach their slots\n", checked);
  }
  exit(0);
}
