package helm_test

import (
	"bytes"
	"errors"
	"io"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"go.yaml.in/yaml/v3"

	"github.com/sentinel/sentinel/e2e/harness"
	"github.com/sentinel/sentinel/internal/testenv"
)

// manifest has the fields of a ConfigMap and a Deployment that determine how a pod starts.
type manifest struct {
	Kind     string
	Metadata struct{ Name string }
	Data     map[string]string
	Spec     struct {
		Template struct {
			Spec struct {
				Containers []container
				Volumes    []struct {
					Name      string
					ConfigMap struct{ Name string } `yaml:"configMap"`
				}
			}
		}
	}
}

type container struct {
	Args []string
	Env  []struct {
		Name, Value string
		ValueFrom   struct {
			SecretKeyRef struct{ Key string } `yaml:"secretKeyRef"`
		} `yaml:"valueFrom"`
	}
	Ports []struct {
		Name          string
		ContainerPort int `yaml:"containerPort"`
	}
	VolumeMounts []struct {
		Name      string
		MountPath string `yaml:"mountPath"`
	} `yaml:"volumeMounts"`
	LivenessProbe  probe `yaml:"livenessProbe"`
	ReadinessProbe probe `yaml:"readinessProbe"`
}

type probe struct {
	HTTPGet struct{ Path string } `yaml:"httpGet"`
}

// runHelm runs a helm subcommand on the chart with values, in a temporary home directory.
func runHelm(t *testing.T, values string, args ...string) ([]byte, error) {
	t.Helper()
	chart := testenv.GetRepositoryPath("deploy", "helm", "sentinel")
	command := exec.Command(testenv.RequireProgram(t, "helm"), append(args, chart, "--values", "-")...)
	command.Env, command.Stdin = []string{"HOME=" + t.TempDir()}, strings.NewReader(values)
	return command.CombinedOutput()
}

// renderManifests returns the chart's objects for values, by "Kind/name".
func renderManifests(t *testing.T, values string) map[string]manifest {
	t.Helper()
	output, err := runHelm(t, values, "template", "sentinel")
	if err != nil {
		t.Fatalf("helm template: %v\n%s", err, output)
	}
	manifests := map[string]manifest{}
	for decoder := yaml.NewDecoder(bytes.NewReader(output)); ; {
		var object manifest
		if err := decoder.Decode(&object); errors.Is(err, io.EOF) {
			return manifests
		} else if err != nil {
			t.Fatalf("decoding the manifests: %v\n%s", err, output)
		}
		manifests[object.Kind+"/"+object.Metadata.Name] = object
	}
}

// startPod runs the Deployment's container as a process, with secret as the contents of existingSecret.
// Its volumes are temporary directories, and it listens on loopback instead of on every interface.
func startPod(t *testing.T, manifests map[string]manifest, secret map[string]string) (*harness.Server, container) {
	t.Helper()
	env := harness.NewTestEnv(t)
	pod := manifests["Deployment/sentinel"].Spec.Template.Spec
	spec := pod.Containers[0]
	relocate := strings.NewReplacer("/etc/sentinel", env.Dir+"/etc/sentinel", "/var/lib/sentinel", env.Dir+"/var/lib/sentinel")

	files := map[string]string{}
	for _, volume := range pod.Volumes {
		for _, mount := range spec.VolumeMounts {
			if mount.Name != volume.Name {
				continue
			}
			for name, content := range manifests["ConfigMap/"+volume.ConfigMap.Name].Data {
				files[filepath.Join(mount.MountPath, name)] = relocate.Replace(content)
			}
		}
	}
	for name, value := range secret {
		env.Env = append(env.Env, name+"="+value)
	}
	for _, variable := range spec.Env {
		if key := variable.ValueFrom.SecretKeyRef.Key; key == "" {
			env.Env = append(env.Env, variable.Name+"="+relocate.Replace(variable.Value))
		} else if secret[key] == "" {
			t.Fatalf("the pod requires the secret key %s, which the test does not define", key)
		}
	}
	var args []string
	for _, arg := range spec.Args[1:] {
		args = append(args, relocate.Replace(arg))
	}

	for path, content := range files {
		env.WriteFile(path, content)
	}
	env.Output(append([]string{"check"}, args...)...) // some settings are valid only on loopback
	for path, content := range files {
		env.WriteFile(path, strings.ReplaceAll(content, "0.0.0.0", "127.0.0.1"))
	}
	return env.Serve(args...), spec
}
