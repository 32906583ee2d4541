# Installs the hsa command and its libraries. The libraries get a folder of their own, which the
# dynamic loader does not search, so a system's ROCm stays as it is.

PREFIX ?= /usr/local
CARGO ?= cargo
CARGO_TARGET_DIR ?= target
# Not every shell expands the tilde in PREFIX=~/x.
override PREFIX := $(patsubst ~/%,$(HOME)/%,$(PREFIX))
export CARGO_TARGET_DIR PREFIX DESTDIR

# The shell reads these from the environment, so that any folder name stays one word.
built = "$$CARGO_TARGET_DIR/release"
bin = "$$DESTDIR$$PREFIX/bin"
lib = "$$DESTDIR$$PREFIX/lib/hsa"

.PHONY: all install uninstall

all:
	$(CARGO) build --release --locked -p hsa-cli -p hsa-capi -p hsa-vgpu-shim

install: all
	install -d $(bin) $(lib)
	install -m 755 $(built)/hsa $(bin)/hsa
	install -m 644 $(built)/libhsa_runtime64.so $(lib)/libhsa-runtime64.so.1
	ln -sf libhsa-runtime64.so.1 $(lib)/libhsa-runtime64.so
	install -m 644 $(built)/libhsa_vgpu_shim.so $(lib)/libhsa-vgpu-shim.so

uninstall:
	rm -f $(bin)/hsa $(lib)/libhsa-vgpu-shim.so
	rm -f $(lib)/libhsa-runtime64.so.1 $(lib)/libhsa-runtime64.so
	[ ! -d $(lib) ] || rmdir --ignore-fail-on-non-empty $(lib)
