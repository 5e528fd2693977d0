package main

import (
	"flag"
	"fmt"
	"os"
	"strings"
	"testing"

	"github.com/airlift/airlift/cmd/internal/config"
)

var update = flag.Bool("update", false, "write the generated files")

// leaves lists the commands that run, in the order of the help.
func leaves() (paths [][]string, commands []command) {
	rootCommand().walk(nil, func(path []string, cmd command) {
		if cmd.run != nil {
			paths, commands = append(paths, path), append(commands, cmd)
		}
	})
	return paths, commands
}

const exitCodes = `0: all done
1: some image, node or check failed; the others were still tried, and each failure is listed with its fix
2: bad usage or input; nothing was changed
3: --check found work to do
130: interrupted, after cleaning up`

func reference() string {
	var text strings.Builder
	text.WriteString("# Commands\n\n<!-- `make generate` writes this page from the program's own tables. -->\n\n" +
		"Flags work before and after positionals. `...` marks a flag that can be repeated. Results go to stdout, and progress and warnings to stderr.\n\n" +
		"| exit | meaning |\n| --- | --- |\n")
	for line := range strings.SplitSeq(exitCodes, "\n") {
		fmt.Fprintf(&text, "| %s |\n", strings.Replace(line, ": ", " | ", 1))
	}
	paths, commands := leaves()
	for i, cmd := range commands {
		fmt.Fprintf(&text, "\n## airlift %s\n\n`%s`\n\n%s\n\n```sh\n%s\n```\n\n| flag | meaning |\n| --- | --- |\n",
			strings.Join(paths[i], " "), cmd.synopsis(paths[i]), strings.TrimSpace(sentence(cmd.usage)+" "+cmd.about), cmd.example)
		for _, flag := range cmd.flagHelp() {
			fmt.Fprintf(&text, "| `%s` | %s |\n", flag.spelled(), strings.ReplaceAll(flag.usage, "|", `\|`))
		}
	}
	return text.String()
}

func manPage() string {
	roff := func(text string) string {
		return `\&` + strings.NewReplacer(`\`, `\e`, "-", `\-`, "\n", "\n\\&", "'", `\(aq`, "`", `\(ga`).Replace(text)
	}
	root := rootCommand()
	var text strings.Builder
	fmt.Fprintf(&text, ".\\\" `make generate` writes this page from the program's own tables.\n.TH AIRLIFT 1\n.ad l\n.nh\n"+
		".SH NAME\nairlift \\- %s\n.SH SYNOPSIS\n%s\n.SH DESCRIPTION\n%s\n.SH COMMANDS\n", root.usage, roff(root.synopsis(nil)), roff(root.about))
	paths, commands := leaves()
	for i, cmd := range commands {
		fmt.Fprintf(&text, ".SS %s\n%s\n.PP\n.RS\n.nf\n%s\n.fi\n.RE\n", roff(cmd.synopsis(paths[i])), roff(strings.TrimSpace(sentence(cmd.usage)+" "+cmd.about)), roff(cmd.example))
		for _, flag := range cmd.flagHelp() {
			fmt.Fprintf(&text, ".TP\n\\fB%s\\fR\n%s\n", roff(flag.spelled()), roff(flag.usage))
		}
	}
	for _, section := range [][2]string{{"ENVIRONMENT", `AIRLIFT_USERNAME, AIRLIFT_PASSWORD: the login for pushing to the mirror, in place of Docker's config
AIRLIFT_PULL_USERNAME, AIRLIFT_PULL_PASSWORD: the login that goes into secrets and onto nodes
AIRLIFT_PULL_CLIENT_CERT, AIRLIFT_PULL_CLIENT_KEY: the files of a client certificate for nodes
DOCKER_CONFIG, DOCKER_AUTH_CONFIG, REGISTRY_AUTH_FILE: where stored logins are
HTTPS_PROXY, HTTP_PROXY, NO_PROXY: the proxy
NO_COLOR: turns colour off`}, {"EXIT STATUS", exitCodes}} {
		fmt.Fprintf(&text, ".SH %s\n", section[0])
		for line := range strings.SplitSeq(section[1], "\n") {
			term, meaning, _ := strings.Cut(line, ": ")
			fmt.Fprintf(&text, ".TP\n\\fB%s\\fR\n%s\n", roff(term), roff(meaning))
		}
	}
	return text.String() + ".SH SEE ALSO\nThe manual is in /usr/share/doc/airlift.\n"
}

func TestGeneratedFilesAreCurrent(t *testing.T) {
	for file, want := range map[string]string{
		"../../docs/commands.md": reference(), "../../packaging/airlift.1": manPage(), "../../docs/airlift.schema.json": string(config.Schema()),
	} {
		if *update {
			if err := os.WriteFile(file, []byte(want), 0o644); err != nil {
				t.Fatal(err)
			}
		}
		if got, _ := os.ReadFile(file); string(got) != want {
			t.Errorf("%s is out of date: run `make generate`", file)
		}
	}
}
