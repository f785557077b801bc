# Finds or installs the programs that tests and benchmarks run. Source it from
# the repository's root. Packages from conda-forge go in the user's cache directory.
tools=${XDG_CACHE_HOME:-$HOME/.cache}/sentinel-tools
PATH=$tools/bin:$PATH:/usr/sbin
for dir in "$tools"/*/bin; do PATH=$dir:$PATH; done
export PATH

fail() {
	echo "$*" >&2
	exit 1
}

# list_modules lists the directories of the repository's Go modules.
list_modules() {
	find . -name node_modules -prune -o -name go.mod -exec dirname {} \; | sort
}

# export_test_goflags sets the options of Go's tools. Tests and linters use the same ones, and so share the build cache.
export_test_goflags() {
	GOFLAGS="$(go env GOFLAGS) -trimpath" # otherwise the cache is valid only for one checkout directory
	# The race detector skips SQLite's translated C code, which it makes many times slower, and which allocates outside Go's heap.
	for package in sqlite/lib libc memory; do
		GOFLAGS+=" -gcflags=modernc.org/$package=-race=false"
	done
	export GOFLAGS GOGC=${GOGC:-300} # the compiler, linker and linters otherwise spend much of their time collecting garbage
}

# list_boot_links lists the symbolic links that enable services at boot.
list_boot_links() {
	find /etc/systemd/system /etc/rc?.d -type l \( -path '*.wants/*' -o -name 'S[0-9]*' \) 2>/dev/null | sort
}

# install_from_debian PACKAGE installs a package. Debian would start its service, now and at every boot, but tests
# start their own. A temporary policy-rc.d prevents that, unless the host already has its own.
install_from_debian() (
	command -v apt-get >/dev/null && [ "$(id -u)" = 0 ] || exit 1
	echo "installing $1 with apt-get" >&2
	links=$(list_boot_links) policy=
	[ -e /usr/sbin/policy-rc.d ] || policy=/usr/sbin/policy-rc.d
	trap 'rm -f $policy $(list_boot_links | grep -vxF "$links")' EXIT
	[ -z "$policy" ] || { printf '#!/bin/sh\nexit 101\n' >$policy && chmod 755 $policy; } || exit 1
	apt-get update -qq && DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends "$1" >/dev/null
)

# install_from_conda DIR SPEC
install_from_conda() {
	command -v micromamba >/dev/null || return 1
	echo "installing $2 into $tools/$1" >&2
	micromamba create -y -q -p "$tools/$1" -c conda-forge "$2" >/dev/null && PATH=$tools/$1/bin:$PATH
}

# ensure_program PROGRAM PACKAGE [CONDA_PACKAGE]
ensure_program() {
	command -v "$1" >/dev/null || install_from_debian "$2" || install_from_conda "$2" "${3:-$2}" ||
		fail "$1 is missing. Install the package $2, or install micromamba and run this again."
}

# get_redis_server_path DIR PROGRAM SPEC prints the path of a server that the limiter is
# also tested on. It is kept off PATH, where it would shadow the system's redis-server.
get_redis_server_path() {
	[ -x "$tools/servers/$1/bin/$2" ] || (install_from_conda "servers/$1" "$3") ||
		fail "$3 is missing. Install micromamba and run this again."
	echo "$tools/servers/$1/bin/$2"
}

# ensure_node provides Node.js and the official MCP clients, servers and conformance suite.
ensure_node() {
	node -e 'process.exit(parseInt(process.versions.node) < 22 ? 1 : 0)' 2>/dev/null || install_from_conda node nodejs=24 ||
		fail "Node.js 22 or later is missing. Install it, or install micromamba and run this again."
	install_node_modules e2e/node
}

# install_node_modules DIR installs the packages in DIR's lock file, unless they are up to date. A new checkout
# copies a cached installation of the same lock file, which is many times faster than npm.
install_node_modules() {
	[ ! "$1/node_modules/.package-lock.json" -nt "$1/package-lock.json" ] || return 0
	local cache staging
	cache=$tools/npm/$(cksum <"$1/package-lock.json" | tr ' ' -)
	rm -rf "$1/node_modules"
	mkdir -p "$cache"
	if [ ! -d "$cache/node_modules" ]; then
		staging=$(mktemp -d "$cache/staging.XXXXXX")
		cp -R "$1/." "$staging"
		(cd "$staging" && npm ci --ignore-scripts --loglevel=error)
		[ -d "$cache/node_modules" ] || mv "$staging/node_modules" "$cache" # another checkout may have finished first
		rm -rf "$staging"
	fi
	# The marker is copied last, so that an interrupted copy is repeated.
	mkdir "$1/node_modules"
	cp -RP "$cache"/node_modules/{*,.bin} "$cache/node_modules/.package-lock.json" "$1/node_modules"
}

# ensure_python provides a python3 that has the official MCP client.
ensure_python() {
	python3 -c 'from importlib.metadata import version; assert version("mcp") == "1.28.1"' 2>/dev/null || install_from_conda python-mcp mcp=1.28.1 ||
		fail "python3 with the package mcp 1.28.1 is missing. Run 'pip install mcp==1.28.1' in an active virtual environment, or install micromamba, and run this again."
}

# ensure_postgres provides PostgreSQL's server, which Debian keeps off PATH, and pgrep.
ensure_postgres() {
	compgen -G '/usr/lib/postgresql/*/bin/initdb' >/dev/null || ensure_program initdb postgresql
	ensure_program pgrep procps
}
