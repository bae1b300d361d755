package e2e

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/yaml"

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
func (f *fixture) upExample(manifest, prefix string) result {
	f.Helper()
	manifest = filepath.Join(repository, "examples", manifest)
	dir := filepath.Dir(manifest)
	f.buildCondaBase(f.matches(f.read(filepath.Join(dir, "Dockerfile")), `(?m)^FROM (\S+)`)[0], prefix)
	f.docker("build", "--tag", f.matches(f.read(manifest), `image: (\S+)`)[0], dir)
	return f.up(0, f.withHostPath(manifest, prefix))
}

// withHostPath reads a job of any kind, and mounts a directory in each of its containers, at the same path.
func (f *fixture) withHostPath(file, dir string) *manifest {
	type fields = map[string]any
	add := func(to any, key string, item any) {
		list, _ := to.(fields)[key].([]any)
		to.(fields)[key] = append(list, item)
	}
	m := &manifest{}
	f.must(yaml.Unmarshal([]byte(f.read(file)), &m.fields))
	for key, roles := range m.fields["spec"].(fields) {
		if !strings.HasSuffix(key, "ReplicaSpecs") {
			continue
		}
		for _, role := range roles.(fields) {
			pod := role.(fields)["template"].(fields)["spec"].(fields)
			add(pod, "volumes", hostPath("conda", dir))
			for _, container := range pod["containers"].([]any) {
				add(container, "volumeMounts", corev1.VolumeMount{Name: "conda", MountPath: dir, ReadOnly: true})
			}
		}
	}
	return m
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
	f.buildImage(tag, "COPY root /\nENV PATH="+prefix+"/bin:/bin")
}
