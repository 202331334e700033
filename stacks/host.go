package stacks

import (
	"context"
	"fmt"

	"github.com/pulumi/pulumi/pkg/v3/engine"
	pulumihost "github.com/pulumi/pulumi/pkg/v3/host"
	"github.com/pulumi/pulumi/pkg/v3/resource/plugin"
	"github.com/pulumi/pulumi/sdk/v3/go/common/diag"
	"github.com/pulumi/pulumi/sdk/v3/go/common/env"
	"github.com/pulumi/pulumi/sdk/v3/go/common/workspace"
	"github.com/pulumi/pulumi/sdk/v3/go/pulumi"
)

// engineOptions hands the engine our provider and program in place of the plugins it would download and start.
func engineOptions(provider plugin.Provider, program pulumi.RunFunc) engine.UpdateOptions {
	return engine.UpdateOptions{
		Parallel:             1024, // providers limit their own rate
		SkipPluginPreInstall: true,
		HostFactory: func(ctx context.Context, sink, statusSink diag.Sink, debug plugin.DebugContext) (plugin.Host, error) {
			stock, err := pulumihost.New(ctx, sink, statusSink, debug, nil, nil, nil, nil)
			if err != nil {
				return nil, err
			}
			return &host{stock, provider, program}, nil
		},
	}
}

type host struct {
	plugin.Host
	provider plugin.Provider
	program  pulumi.RunFunc
}

func (h *host) Provider(_ *plugin.Context, wanted workspace.PluginDescriptor, _ env.Env) (plugin.Provider, error) {
	if wanted.Name != packageName {
		return nil, fmt.Errorf("no built-in provider %q", wanted.Name) // a MissingError would start a download
	}
	return h.provider, nil
}

func (h *host) LanguageRuntime(*plugin.Context, string) (plugin.LanguageRuntime, error) {
	return &inlineRuntime{engineAddress: h.ServerAddr(), program: h.program}, nil
}

type inlineRuntime struct {
	plugin.LanguageRuntime // nil: an update calls only the methods below
	engineAddress          string
	program                pulumi.RunFunc
}

func (*inlineRuntime) Close() error                 { return nil }
func (*inlineRuntime) Cancel(context.Context) error { return nil }

func (*inlineRuntime) GetPluginInfo(context.Context) (plugin.PluginInfo, error) {
	return plugin.PluginInfo{}, nil
}

func (*inlineRuntime) GetRequiredPackages(context.Context, plugin.ProgramInfo) ([]workspace.PackageDescriptor, []workspace.PackageSpec, error) {
	return nil, nil, nil
}

func (r *inlineRuntime) Run(ctx context.Context, info plugin.RunInfo) (failure string, bail bool, err error) {
	program, err := pulumi.NewContext(ctx, pulumi.RunInfo{
		EngineAddr: r.engineAddress, MonitorAddr: info.MonitorAddress, Project: info.Project, Stack: info.Stack,
		Parallel: info.Parallel, DryRun: info.DryRun, Organization: info.Organization,
	})
	if err != nil {
		return "", false, err
	}
	defer program.Close()
	if err := pulumi.RunWithContext(program, r.program); err != nil {
		failure = err.Error()
	}
	return failure, false, nil
}
