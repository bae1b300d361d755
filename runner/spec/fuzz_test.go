package spec_test

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/tfrun/tfrun/runner/spec"
)

// Any file is refused with a clean message, or gives a job that survives being written and read again.
func FuzzLoad(f *testing.F) {
	for _, name := range []string{"configmap-env-and-volume", "limits-only", "native-sidecar", "paddle-ps", "pytorch-elastic", "run-as-user"} {
		data, err := os.ReadFile(filepath.Join("testdata/operator-cases", name, "job.yaml"))
		if err != nil {
			f.Fatal(err)
		}
		f.Add(data)
	}
	f.Add([]byte(`{"kind":"List","items":[{"apiVersion":"kubeflow.org/v1","kind":"JAXJob","metadata":{"generateName":"j-"},
		"spec":{"jaxReplicaSpecs":{"Worker":{"template":{"spec":{"containers":[{"name":"jax","image":"i"}]}}}}}}]}`))

	f.Fuzz(func(t *testing.T, data []byte) {
		load := func(data []byte) (*spec.Input, error) {
			return spec.Load([]spec.File{{Name: "job.yaml", Data: data}}, spec.Options{NameSuffix: "abcde"})
		}
		input, err := load(data)
		if err != nil {
			if strings.ContainsAny(err.Error(), "\x00\x1b\r") {
				t.Errorf("the error has a control character: %q", err)
			}
			return
		}
		for _, replica := range input.Job.Replicas()[:1] {
			input.Job.Env(replica, input.Job.MainContainer(), nil)
		}
		manifest, err := input.Manifest(input.Job)
		if err != nil {
			t.Fatal(err)
		}
		again, err := load(manifest)
		if err != nil {
			t.Fatalf("%v\n%s", err, manifest)
		}
		if diff := spec.Diff(input.Job, again.Job); len(diff) > 0 {
			t.Errorf("%q\n%s", diff, manifest)
		}
	})
}
