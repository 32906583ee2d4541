# Installs the hsa command and its libraries. The libraries get a folder of their own, which the
# dynamic loader does not search, so a system's ROCm stays as it is.

PREFIX ?= /usr/local
PROFILE ?= release
CARGO ?= cargo
CARGO_TARGET_DIR ?= target
# Not every shell expands the tilde in PREFIX=~/x.
override PREFIX := $(patsubst ~/%,$(HOME)/%,$(PREFIX))
export CARGO_TARGET_DIR PREFIX DESTDIR

# The shell reads these from the environment, so that any folder name stays one word.
built = "$$CARGO_TARGET_DIR/$(PROFILE:dev=debug)"
bin = "$$DESTDIR$$PREFIX/bin"
lib = "$$DESTDIR$$PREFIX/lib/hsa"
share = "$$DESTDIR$$PREFIX/share"

pages = hsa $(addprefix hsa-,check doctor info inspect launch run selftest trace)
completions = bash-completion/completions/hsa.bash fish/vendor_completions.d/hsa.fish \
              zsh/vendor-completions/_hsa

.PHONY: all install uninstall deb

# `cargo run` gives dependencies the features that the whole workspace asks for. With only some
# packages named here, they would get others, and all that uses them would be compiled again.
all:
	$(CARGO) build --profile $(PROFILE) --locked --workspace --bin hsa --lib

install: all
	install -d $(bin) $(lib)
	install -m 755 $(built)/hsa $(bin)/hsa
	install -m 644 $(built)/libhsa_runtime64.so $(lib)/libhsa-runtime64.so.1
	ln -sf libhsa-runtime64.so.1 $(lib)/libhsa-runtime64.so
	install -m 644 $(built)/libhsa_vgpu_shim.so $(lib)/libhsa-vgpu-shim.so
	install -m 644 $(built)/libhsa_redirect.so $(lib)/libhsa-redirect.so
	umask 022 && $(built)/hsa write-manuals $(share)

uninstall:
	rm -f $(bin)/hsa $(lib)/libhsa-vgpu-shim.so $(lib)/libhsa-redirect.so
	rm -f $(lib)/libhsa-runtime64.so.1 $(lib)/libhsa-runtime64.so
	rm -f $(pages:%=$(share)/man/man1/%.1) $(completions:%=$(share)/%)
	[ ! -d $(lib) ] || rmdir --ignore-fail-on-non-empty $(lib)

deb:
	rm -rf "$$CARGO_TARGET_DIR/debian"
	$(MAKE) install PREFIX=/usr DESTDIR="$$CARGO_TARGET_DIR/debian/root"
	tools/build-deb "$$CARGO_TARGET_DIR/debian"
