# `make deb`: installs into a staging folder in Debian's layout, which build.sh splits into packages.

DEB_FOLDER ?= $(BUILD)/deb
DEB_REVISION ?= 1
DEB_MAINTAINER ?= poold maintainers <root@localhost>
DEB_LIBDIR = /usr/lib/$(shell dpkg-architecture -qDEB_HOST_MULTIARCH)

.PHONY: deb
deb: products
	@command -v dpkg-shlibdeps >/dev/null || { echo "make deb needs the package dpkg-dev" >&2; exit 1; }
	@rm -rf '$(DEB_FOLDER)/work'
	@$(MAKE) -s -o products install-library install-programs install-service install-manual \
		install-gstreamer GSTPLUGINDIR=$(DEB_LIBDIR)/gstreamer-1.0 \
		DESTDIR='$(DEB_FOLDER)/work/poold' PREFIX=/usr LIBDIR=$(DEB_LIBDIR) INSTALL_RPATH=
	@systemd/debian/build.sh '$(DEB_FOLDER)' $(VERSION)-$(DEB_REVISION) '$(DEB_MAINTAINER)'
