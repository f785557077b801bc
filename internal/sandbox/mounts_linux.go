package sandbox

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/sentinel/sentinel/internal/engine/policy/destination"
	"github.com/sentinel/sentinel/internal/sandbox/protect"
)

// internalDirectory exists only in the sandbox.
const internalDirectory = "/.sentinel-sandbox"

// mount is one bubblewrap operation, with the path in the sandbox as its last argument.
type mount struct {
	path string
	args []string
	// isHost is set if the mount shows the host's directory of the same path.
	isHost bool
}

// mountTable builds the sandbox's filesystem.
type mountTable struct {
	*launch
	useOverlays bool

	mounts []mount
	// sealed lists the tmpfs mounts that become read-only once they are filled.
	sealed []string
	// files are the descriptors that bubblewrap inherits.
	files     []*os.File
	variables []string
	err       error
}

func (t *mountTable) add(path string, args ...string) {
	t.mounts = append(t.mounts, mount{path: path, args: args})
}

func (t *mountTable) addHostPath(option, path string) {
	t.mounts = append(t.mounts, mount{path, []string{option, path}, true})
}

func (t *mountTable) addSealedDirectory(path string) {
	t.add(path, "--tmpfs")
	t.sealed = append(t.sealed, path)
}

func (t *mountTable) addData(option, path, content string) {
	descriptor, err := unix.MemfdCreate("sandbox", unix.MFD_CLOEXEC)
	if err != nil {
		t.err = os.NewSyscallError("memfd_create", err)
		return
	}
	file := os.NewFile(uintptr(descriptor), path)
	_, err = file.WriteAt([]byte(content), 0)
	t.err = errors.Join(t.err, err)
	t.add(path, option, strconv.Itoa(3+len(t.files)))
	t.files = append(t.files, file)
}

// showsHost reports whether path in the sandbox is the host's file.
func (t *mountTable) showsHost(path string) bool {
	var deepest mount
	for _, candidate := range t.mounts {
		if len(candidate.path) >= len(deepest.path) && destination.IsUnder(path, candidate.path) {
			deepest = candidate
		}
	}
	return deepest.isHost
}

// buildArguments returns bubblewrap's filesystem arguments.
func (t *mountTable) buildArguments() ([]string, error) {
	t.add("/proc", "--proc")
	t.add("/dev", "--dev")
	t.add("/tmp", "--bind", t.GetTemporaryDirectory())
	t.add("/var/tmp", "--tmpfs")
	t.add(internalDirectory+"/cache", "--bind", t.getBuildCache())
	t.addHostPaths()
	t.addHome()
	t.addMasks()
	for _, path := range slices.Sorted(maps.Keys(t.aliases)) {
		isOccupied := slices.ContainsFunc(t.mounts, func(other mount) bool {
			return destination.IsUnder(other.path, path) || (other.args[0] == "--symlink" && destination.IsUnder(path, other.path))
		})
		if !t.showsHost(path) && !isOccupied {
			t.add(path, "--symlink", t.aliases[path])
		}
	}
	t.coverTemporaryMountPoints()

	args := t.buildPinArguments()
	slices.SortStableFunc(t.mounts, func(a, b mount) int { return cmp.Compare(len(a.path), len(b.path)) })
	for _, entry := range t.mounts {
		args = append(append(args, entry.args...), entry.path)
	}
	if os.Getuid() == 0 {
		t.sealed = append(t.sealed, "/proc") // root needs no capability to write much of /proc/sys
	}
	for _, path := range append(t.sealed, "/") {
		args = append(args, "--remount-ro", path)
	}
	return args, t.err
}

func (t *mountTable) addHostPaths() {
	// A home directory under /opt or /usr stays hidden, unless ReadPaths names it.
	isHomeReadable := isUnderAny(t.Home, resolveAll(t.ReadPaths))
	if !isHomeReadable && t.Home != "/" && t.Home != "/tmp" && !slices.Contains(systemDirectories, t.Home) {
		t.addSealedDirectory(t.Home)
	}
	for _, path := range t.writable {
		t.addHostPath("--bind", path)
	}
	for _, path := range slices.Sorted(slices.Values(t.readable)) {
		if !t.showsHost(path) {
			t.addHostPath("--ro-bind", path)
		}
	}
	for _, path := range slices.Sorted(maps.Keys(t.record.Quarantine.Baseline.ReadOnly)) {
		if !t.isHidden(path) {
			t.addHostPath("--ro-bind", path)
		}
	}
}

// addMasks hides the secrets inside visible directories.
func (t *mountTable) addMasks() {
	for _, path := range slices.Sorted(slices.Values(t.hidden)) {
		if !t.showsHost(path) || slices.Contains(t.writable, path) || slices.Contains(t.ReadPaths, path) {
			continue
		}
		if info, err := os.Lstat(path); err == nil && info.IsDir() {
			t.addSealedDirectory(path)
		} else if err == nil && info.Mode().IsRegular() {
			t.addData("--ro-bind-data", path, "")
		}
	}
	if !t.showsHost(t.executable) {
		t.addHostPath("--ro-bind", t.executable)
	}
	t.addFilteredSettings()
	if pathExists("/proc/keys") {
		t.addData("--ro-bind-data", "/proc/keys", "")
	}
}

func (t *mountTable) addFilteredSettings() {
	for _, path := range t.survey.Settings {
		if content, err := os.ReadFile(path); err == nil && t.showsHost(path) && !t.isConfigured(path) {
			if filtered := filterSettings(string(content)); filtered != string(content) {
				t.addData("--ro-bind-data", path, filtered)
			}
		}
	}
}

// addHome fills the sandbox's home directory with scratch directories, settings and caches.
func (t *mountTable) addHome() {
	for _, path := range joinAll(t.Home, scratchDirectories) {
		if !t.showsHost(path) {
			t.add(path, "--tmpfs")
		}
	}
	if path := filepath.Join(t.Home, ".gitconfig"); t.isUnused(path) {
		t.addData("--file", path, t.survey.GitConfig)
	}
	for _, path := range joinAll(t.Home, homeSettings) {
		// A command could have turned a file in the workspace into a link to a secret.
		if content, err := os.ReadFile(path); err == nil && t.isUnused(path) && isExposable(t.Spec, path, t.writable) && !t.isLinkIntoWritable(path) {
			t.addData("--file", path, filterSettings(string(content)))
		}
	}
	for _, name := range buildCaches {
		t.addBuildCache(name)
	}
	for _, cache := range downloadCaches {
		source := filepath.Join(t.Home, cache.path)
		for _, override := range slices.Backward(cache.overrides) {
			if directories := filepath.SplitList(getVariable(t.Env, override[0])); len(directories) > 0 {
				source = filepath.Join(directories[0], override[1])
			}
		}
		t.addDownloadCache(cache.path, source)
	}
}

func (t *mountTable) isLinkIntoWritable(path string) bool {
	target, err := os.Readlink(path)
	if err == nil && !filepath.IsAbs(target) {
		target = filepath.Join(filepath.Dir(path), target)
	}
	return err == nil && !isExposable(t.Spec, target, t.writable)
}

// isUnused reports whether nothing is mounted at path or below it, and path is not the host's.
func (t *mountTable) isUnused(path string) bool {
	return !t.showsHost(path) && !slices.ContainsFunc(t.mounts, func(other mount) bool { return destination.IsUnder(other.path, path) })
}

func flattenName(path string) string { return strings.ReplaceAll(path, "/", "_") }

// addBuildCache links the cache called name to the workspace's own copy.
func (t *mountTable) addBuildCache(name string) {
	if path := filepath.Join(t.Home, name); t.isUnused(path) {
		_ = os.Mkdir(filepath.Join(t.getBuildCache(), flattenName(name)), 0o700) // usually exists
		t.add(path, "--symlink", internalDirectory+"/cache/"+flattenName(name))
	}
}

// addDownloadCache shows the user's cache at source under the workspace's own layer. Unmounting a
// persistent overlay flushes the whole filesystem, so a command that cannot download gets a temporary one.
func (t *mountTable) addDownloadCache(name, source string) {
	path, layer := filepath.Join(t.Home, name), filepath.Join(t.getWorkspaceCache(), protect.LayersName, flattenName(name))
	if !t.isUnused(path) {
		return
	}
	if !isDirectory(source) || !isExposable(t.Spec, source, slices.Concat(t.writable, t.hidden)) {
		t.addBuildCache(name)
		return
	}
	t.err = errors.Join(t.err, os.MkdirAll(layer, 0o700))
	switch {
	case t.useOverlays && len(t.rules) == 0:
		t.add(path, "--overlay-src", source, "--overlay-src", layer, "--tmp-overlay")
	case t.useOverlays:
		work := filepath.Join(t.getOverlayWorkDirectory(), flattenName(name))
		t.err = errors.Join(t.err, os.MkdirAll(work, 0o700))
		t.add(path, "--overlay-src", source, "--overlay", layer, work)
	default:
		t.add(path, "--bind", layer)
		if downloads := filepath.Join(source, "cache", "download"); name == goModuleCache && isDirectory(downloads) {
			t.addGoProxy(downloads)
		}
	}
}

// addGoProxy offers the user's downloaded modules as a proxy, where there is no overlay. It comes last
// when a host is allowed, since it does not know the latest versions.
func (t *mountTable) addGoProxy(downloads string) {
	const path = internalDirectory + "/go-modules"
	t.add(path, "--ro-bind", downloads)
	configured := cmp.Or(getVariable(filterEnvironment(t.Env), "GOPROXY"), "https://proxy.golang.org")
	if len(t.rules) == 0 {
		t.variables = append(t.variables, "GOPROXY=file://"+path+","+configured)
	} else if first, _, _ := strings.Cut(configured, ","); strings.HasPrefix(first, "http") {
		t.variables = append(t.variables, "GOPROXY="+first+"|file://"+path+","+configured)
	}
}

func (l *launch) getOverlayWorkDirectory() string {
	return filepath.Join(l.getWorkspaceCache(), "work", filepath.Base(l.record.path))
}

// coverTemporaryMountPoints keeps mount points out of the private /tmp, where a command could
// replace their parents with symbolic links.
func (t *mountTable) coverTemporaryMountPoints() {
	isCovered := map[string]bool{}
	for _, entry := range t.mounts {
		if rest, found := strings.CutPrefix(entry.path, "/tmp/"); found {
			name, _, isNested := strings.Cut(rest, "/")
			isCovered[name] = isCovered[name] || !isNested
		}
	}
	for name, hasMount := range isCovered {
		mountPoint := filepath.Join(t.GetTemporaryDirectory(), name)
		if info, err := os.Lstat(mountPoint); err == nil && info.Mode()&fs.ModeSymlink != 0 {
			t.err = errors.Join(t.err, os.Remove(mountPoint))
		}
		if !hasMount {
			t.addSealedDirectory("/tmp/" + name)
		}
	}
}

// buildPinArguments stops a command from renaming the directories above protected and hidden paths.
// The kernel refuses to rename a directory that is a mount point anywhere in the namespace, so the
// mounts go in a second, unreachable view. In the workspace itself they would make renames between
// directories fail with EXDEV.
func (t *mountTable) buildPinArguments() (args []string) {
	paths := slices.Clone(t.record.Quarantine.Baseline.Links)
	for _, entry := range t.mounts {
		paths = append(paths, entry.path)
	}
	for i, root := range t.writable {
		parents := map[string]bool{}
		for _, path := range paths {
			for parent := filepath.Dir(path); parent != root && destination.IsUnder(parent, root); parent = filepath.Dir(parent) {
				parents[parent] = true
			}
		}
		if len(parents) == 0 {
			continue
		}
		view := fmt.Sprintf("%s/pins/%d", internalDirectory, i)
		args = append(args, "--ro-bind", root, view)
		for _, parent := range slices.Backward(slices.Sorted(maps.Keys(parents))) { // children first
			args = append(args, "--tmpfs", view+strings.TrimPrefix(parent, root))
		}
	}
	return append(args, "--tmpfs", internalDirectory+"/pins", "--remount-ro", internalDirectory+"/pins")
}
