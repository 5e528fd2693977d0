//go:build linux

package e2e

import (
	"fmt"
	"os/exec"
	"regexp"
	"strings"
	"testing"
)

// exampleImage is airlift's image as the example Jobs name it.
const exampleImage = "registry.example.com/tools/airlift:bddb47acfe50"

func TestWorkflowPassesActionlint(t *testing.T) {
	if err := missing(tool("actionlint")); err != nil {
		cannotRun(t, err)
	}
	if out, err := exec.Command(tool("actionlint"), "../examples/github-actions.yaml").CombinedOutput(); err != nil {
		t.Fatalf("%v\n%s", err, out)
	}
}

// TestPipelineCommands runs each airlift line of the pipelines, which no CI service can be asked to.
func TestPipelineCommands(t *testing.T) {
	s := newSite(t)
	s.startUpstream(newVersion)
	s.startTokenMirror()
	s.desk.run(`%s; airlift sync; rm -r .docker airlift-out`, guideInit(t, mirrorRoot))
	for file, count := range map[string]int{"github-actions.yaml": 2, "gitlab-ci.yaml": 3} {
		lines := regexp.MustCompile(`(?m)^[ -]+(airlift .*)$`).FindAllStringSubmatch(readFile("../examples/"+file), -1)
		if len(lines) != count {
			t.Fatalf("%s has the commands %q", file, lines)
		}
		for _, line := range lines {
			s.desk.run("export GITHUB_STEP_SUMMARY=step.md RUNNER_TEMP=. AIRLIFT_USERNAME=%s AIRLIFT_PASSWORD=%s; %s", pusher.user, pusher.password, line[1])
		}
	}
	s.desk.run("test -s step.md; test -s summary.md")
}

// guideInit returns the CI guide's own command that writes airlift.yaml, for another mirror.
func guideInit(t *testing.T, root string) string {
	t.Helper()
	line := regexp.MustCompile(`(?m)^airlift init (.*\\\n)*.*$`).FindString(readFile("../docs/guides/ci.md"))
	if !strings.Contains(line, "--to repo:10000/k8s ") {
		t.Fatalf("the guide's airlift.yaml comes from %q", line)
	}
	return strings.Replace(line, "repo:10000/k8s", root, 1)
}

// runExampleJobs follows examples/README.md on a site whose desk has the cluster's kubeconfig.
func runExampleJobs(s *site) {
	s.t.Helper()
	desk := s.desk
	const target = mirrorHost + "/shards"
	desk.run("systemctl start upstream; airlift sync --image %s --to %s --ca-file ca.crt --no-credentials --out tools", airliftImage, mirrorRoot)
	desk.run(`mkdir job; cp calico.yaml ca.crt job; cd job
		%s
		kubectl create configmap airlift-job --from-file airlift.yaml --from-file calico.yaml --from-file ca.crt
		printf 'AIRLIFT_USERNAME=%s\nAIRLIFT_PASSWORD=%s\n' > push.env
		kubectl create secret generic airlift-push --from-env-file push.env`, guideInit(s.t, target), pusher.user, pusher.password)

	// The cluster's DNS is a stand-in, so the pods are told the site's names.
	aliases := fmt.Sprintf("hostAliases: [{ip: %s, hostnames: [repo]}, {ip: %s, hostnames: [%s]}]", mirrorIP, upstreamIP, strings.Join(publicNames, ", "))
	for _, file := range []string{"indexed-job.yaml", "cronjob.yaml"} {
		text := strings.ReplaceAll(readFile("../examples/"+file), exampleImage, mirrorRoot+"/example/airlift:v1")
		desk.write(file, regexp.MustCompile(`(?m)^( +)restartPolicy: .*$`).ReplaceAllString(text, "$0\n${1}"+aliases))
	}
	finish := func(job string) outcome {
		desk.await(`kubectl get job %[1]s -o jsonpath='{.status.succeeded}/{.spec.completions} failed:{.status.failed}' | grep -E '^(3/3|1/1?) |failed:.'`, job)
		return desk.run(`kubectl logs --tail 100 -l job-name=%[1]s; test -z "$(kubectl get job %[1]s -o jsonpath='{.status.failed}')"`, job)
	}

	desk.run("kubectl apply -f indexed-job.yaml")
	finish("airlift-fill").says("Shard 0/3", "Shard 1/3", "Shard 2/3")
	for source := range strings.FieldsSeq(desk.run("cd job; airlift images").Stdout) {
		_, path, _ := strings.Cut(source, "/")
		desk.run(`test "$(%s digest %s/%s)" = "$(crane digest %s)"`, crane, target, path, source)
	}

	desk.run("kubectl apply -f cronjob.yaml; kubectl create job tonight --from cronjob/airlift-refresh")
	finish("tonight").says("\n0 copied, 10 up to date")
}
