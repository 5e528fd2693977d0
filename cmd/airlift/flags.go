package main

import (
	"cmp"
	"os"
	"path/filepath"
	"slices"
	"strconv"

	"github.com/urfave/cli/v2"

	"github.com/airlift/airlift/cmd/internal/config"
)

// The groups of settings that commands share.
var (
	inputSettings = []string{
		"file", "kubernetes-version", "kubeadm", "pod-network-cidr", "control-plane-endpoint", "calico", "calico-operator",
		"image", "exclude", "strict", "namespace", "values", "set", "release-name",
	}
	networkSettings = []string{"ca-file", "plain-http", "skip-tls-verify"}
	mirrorSettings  = slices.Concat(networkSettings, []string{"client-cert", "client-key"})
	clusterSettings = []string{"cluster", "kubeconfig", "context"}
	probeSettings   = slices.Concat(clusterSettings, []string{"probe-namespace", "node-selector", "probe-nodes", "probe-timeout", "skip-other-architectures"})
)

// dirFlag is for the commands that work from an output folder. They also take the "lock" setting.
func dirFlag() cli.Flag {
	return &cli.StringFlag{Name: "dir", Usage: "the output folder `DIR` (default: airlift-out)"}
}

func (cmd command) has(setting string) bool { return slices.Contains(cmd.settings, setting) }

func (cmd command) allFlags() []cli.Flag {
	if cmd.run == nil {
		return nil
	}
	flags := slices.Clone(cmd.flags)
	for _, name := range cmd.settings {
		switch s := config.Flag(name); {
		case s.Switch:
			flags = append(flags, &cli.BoolFlag{Name: name, Aliases: s.Names[1:], Usage: s.Usage})
		case s.List:
			flags = append(flags, &cli.StringSliceFlag{Name: name, Aliases: s.Names[1:], Usage: s.Usage, KeepSpace: true})
		default:
			flags = append(flags, &cli.StringFlag{Name: name, Aliases: s.Names[1:], Usage: s.Usage})
		}
	}
	if len(cmd.settings) > 0 && cmd.name != "init" {
		flags = append(flags, &cli.StringFlag{Name: "config", Usage: "read settings from `FILE` (default: airlift.yaml, if it exists)"})
	}
	return append(flags, &cli.StringFlag{Name: "format", Usage: "print results as `FORMAT`: text (the default) or json"})
}

// configure reads airlift.yaml, and lays the flags over it.
func (c *call) configure(cmd command) error {
	if format := c.cli.String("format"); format != "" && format != "text" && format != "json" {
		return usageError([]string{c.name}, "--format is text or json, not %q", format)
	}
	c.json = c.cli.String("format") == "json"
	if len(cmd.settings) > 0 && cmd.name != "init" {
		if err := c.readConfig(cmd); err != nil {
			return err
		}
	}
	for _, name := range []string{"out", "dir", "lock", "config"} {
		if c.cli.IsSet(name) && c.cli.String(name) == "" { // Most likely a shell variable that isn't set.
			return usageError([]string{c.name}, "--%s is empty", name)
		}
	}
	for _, name := range cmd.settings {
		if !c.cli.IsSet(name) {
			continue
		}
		setting := config.Flag(name)
		values := []string{c.cli.String(name)}
		if setting.Switch {
			values = []string{strconv.FormatBool(c.cli.Bool(name))}
		} else if setting.List {
			values = c.cli.StringSlice(name)
		}
		for _, value := range values {
			if err := setting.Apply(&c.config, value); err != nil {
				return err
			}
		}
	}
	return nil
}

func (c *call) readConfig(cmd command) (err error) {
	if c.configFile = c.cli.String("config"); c.configFile == "" {
		if _, err := os.Stat(config.DefaultFile); err != nil {
			return nil //nolint:nilerr // The file is optional.
		}
		c.configFile = config.DefaultFile
		c.note("Using %s", config.DefaultFile)
	}
	if c.config, err = config.Read(c.configFile); err != nil {
		return err
	}
	c.config.Out = cmp.Or(c.config.Out, filepath.Join(filepath.Dir(c.configFile), defaultDir))
	// `images other.yaml` asks about that file alone. A command that writes never drops an input,
	// since its lock and its folder would lose it.
	writes := cmd.has("jobs") || cmd.has("out") && c.cli.String("out") != "-"
	if !c.cli.IsSet("config") && c.cli.IsSet("file") && !writes {
		job := &c.config
		job.Inputs, job.Charts, job.Images, job.KubernetesVersions, job.Calico = nil, nil, nil, nil, ""
		job.CalicoOperator, job.Kubeadm, job.PodNetworkCIDR, job.ControlPlaneEndpoint = false, "", "", ""
	}
	return nil
}
