package e2e

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"

	"github.com/tfrun/tfrun/runner/internal/testhost"
)

// condaPrefix gives the conda environment that a variable names.
func (f *fixture) condaPrefix(variable string) string {
	f.Helper()
	prefix := os.Getenv(variable)
	if prefix == "" {
		testhost.Unavailable(f.T, variable+" doesn't name a conda environment")
	}
	if !filepath.IsAbs(prefix) || !exists(filepath.Join(prefix, "bin/python")) {
		f.Fatalf("%s=%s: that is not the absolute path of an environment with Python", variable, prefix)
	}
	return prefix
}

// upExample runs an example's manifest on Docker, with Python from a conda
// environment. The image is built from the example's own Dockerfile, over a
// stand-in for its base. The environment is mounted, since importing gigabytes
// would take a minute.
func (f *fixture) upExample(manifest, prefix string, flags ...string) result {
	f.Helper()
	manifest = filepath.Join(repository, "examples", manifest)
	dir := filepath.Dir(manifest)
	f.buildCondaBase(f.matches(f.read(filepath.Join(dir, "Dockerfile")), `(?m)^FROM (\S+)`)[0], prefix)
	image := f.matches(f.read(manifest), `image: (\S+)`)[0]
	f.docker("build", "--tag", image, dir)
	if f.containerd != nil {
		f.containerd.Shell(f.T, strings.NewReader(f.docker("save", image)), "ctr images import -")
	}
	return f.run(0, append([]string{"up", manifest, "--volume", prefix + ":" + prefix + ":ro"}, flags...)...)
}

// buildCondaBase adds to busybox all that a conda environment needs of a system: the C library.
func (f *fixture) buildCondaBase(tag, prefix string) {
	f.Helper()
	linked, err := exec.Command("ldd", filepath.Join(prefix, "bin/python")).Output()
	f.must(err)
	files := f.matches(string(linked), `(/\S*/ld-linux\S+)`)
	dir := f.matches(string(linked), `=> (/\S+)/libc\.so`)[0]
	for _, name := range []string{"libc.so.6", "libdl.so.2", "libm.so.6", "libpthread.so.0", "libresolv.so.2", "librt.so.1", "libutil.so.1"} {
		files = append(files, filepath.Join(dir, name))
	}
	for _, file := range files {
		f.must(os.Chmod(f.write(filepath.Join("image/root", file), f.read(file)), 0o755))
	}
	// The environment already has what a Dockerfile would install.
	f.must(os.Chmod(f.write("image/root/bin/pip", "#!/bin/sh\n"), 0o755))
	f.buildImage(tag, "COPY root /\nENV PATH="+prefix+"/bin:/bin")
}
