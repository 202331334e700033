package stacks

import (
	"context"
	"encoding/json"
	"fmt"
	"sync"

	"github.com/blang/semver"
	"github.com/pulumi/pulumi/pkg/v3/resource/plugin"
	"github.com/pulumi/pulumi/sdk/v3/go/common/resource"
	"github.com/pulumi/pulumi/sdk/v3/go/common/tokens"
	"github.com/pulumi/pulumi/sdk/v3/go/property"
)

// handler is a Resource whose spec and state are JSON, as the engine stores them.
type handler interface {
	ensure(ctx context.Context, spec string) (state string, err error)
	inspect(ctx context.Context, spec string) (Condition, error)
	delete(ctx context.Context, spec string) error
}

type typedHandler[Spec, State any] struct{ Resource[Spec, State] }

func decode[T any](text string) (value T, err error) {
	err = json.Unmarshal([]byte(text), &value)
	return value, err
}

func (h typedHandler[Spec, State]) ensure(ctx context.Context, text string) (string, error) {
	spec, err := decode[Spec](text)
	if err != nil {
		return "", err
	}
	state, err := h.Ensure(ctx, spec)
	if err != nil {
		return "", err
	}
	encoded, err := json.Marshal(state)
	return string(encoded), err
}

func (h typedHandler[Spec, State]) inspect(ctx context.Context, text string) (Condition, error) {
	spec, err := decode[Spec](text)
	if err != nil {
		return Absent, err
	}
	return h.Inspect(ctx, spec)
}

func (h typedHandler[Spec, State]) delete(ctx context.Context, text string) error {
	spec, err := decode[Spec](text)
	if err != nil {
		return err
	}
	return h.Delete(ctx, spec)
}

func handlersOf(p Provider) map[tokens.Type]handler {
	return map[tokens.Type]handler{
		networkType: typedHandler[NetworkSpec, Network]{p.Network()},
		machineType: typedHandler[MachineSpec, Machine]{p.Machines()},
		entryType:   typedHandler[EntrySpec, Entry]{p.Entry()},
	}
}

// providerPlugin presents a Provider to the engine, in process.
type providerPlugin struct {
	plugin.UnimplementedProvider
	ctx      context.Context // the engine passes Create a context that is never cancelled
	handlers map[tokens.Type]handler
	made     Made

	mu       sync.Mutex
	failures []error
}

func (*providerPlugin) Close() error                             { return nil }
func (*providerPlugin) SignalCancellation(context.Context) error { return nil }

func (*providerPlugin) GetPluginInfo(context.Context) (plugin.PluginInfo, error) {
	return plugin.PluginInfo{Version: &semver.Version{Major: 1}}, nil
}

func (*providerPlugin) CheckConfig(_ context.Context, r plugin.CheckConfigRequest) (plugin.CheckConfigResponse, error) {
	return plugin.CheckConfigResponse{Properties: r.News}, nil
}

func (*providerPlugin) DiffConfig(context.Context, plugin.DiffConfigRequest) (plugin.DiffConfigResponse, error) {
	return plugin.DiffResult{Changes: plugin.DiffNone}, nil
}

func (*providerPlugin) Configure(context.Context, plugin.ConfigureRequest) (plugin.ConfigureResponse, error) {
	return plugin.ConfigureResponse{}, nil
}

func (*providerPlugin) Check(_ context.Context, r plugin.CheckRequest) (plugin.CheckResponse, error) {
	return plugin.CheckResponse{Properties: r.NewInputs}, nil
}

// Diff never asks for a replacement, and never touches a machine: machines hold data.
func (p *providerPlugin) Diff(_ context.Context, r plugin.DiffRequest) (plugin.DiffResponse, error) {
	same := plugin.DiffResult{Changes: plugin.DiffNone}
	if r.Type == machineType {
		return same, nil
	}
	var condition Condition
	err := p.guard(r.Name, func() (err error) {
		condition, err = p.handlers[r.Type].inspect(p.ctx, specOf(r.NewInputs))
		return err
	})
	if condition == Intact && r.OldInputs.Equals(r.NewInputs) {
		return same, err
	}
	return plugin.DiffResult{Changes: plugin.DiffSome}, err
}

func (p *providerPlugin) Create(_ context.Context, r plugin.CreateRequest) (plugin.CreateResponse, error) {
	outputs, err := p.ensure(r.Type, r.Name, r.Properties, r.Preview)
	return plugin.CreateResponse{ID: resource.ID(r.Name), Properties: outputs}, err
}

func (p *providerPlugin) Update(_ context.Context, r plugin.UpdateRequest) (plugin.UpdateResponse, error) {
	outputs, err := p.ensure(r.Type, r.Name, r.NewInputs, r.Preview)
	return plugin.UpdateResponse{Properties: outputs}, err
}

func (p *providerPlugin) Delete(_ context.Context, r plugin.DeleteRequest) (plugin.DeleteResponse, error) {
	return plugin.DeleteResponse{}, p.guard(r.Name, func() error { return p.handlers[r.Type].delete(p.ctx, specOf(r.Inputs)) })
}

func (p *providerPlugin) ensure(kind tokens.Type, name string, inputs property.Map, preview bool) (property.Map, error) {
	if preview {
		return inputs.Set(stateKey, property.New(property.Computed)), nil
	}
	var state string
	err := p.guard(name, func() (err error) {
		if state, err = p.handlers[kind].ensure(p.ctx, specOf(inputs)); err == nil && p.made != nil {
			p.made(name, func(inventory *Inventory) { err = inventory.add(kind, state) })
		}
		return err
	})
	return inputs.Set(stateKey, property.New(state)), err
}

// guard keeps the provider's own error, which the engine would bury, and turns a panic into one so that the
// journal is still folded.
func (p *providerPlugin) guard(name string, call func() error) (err error) {
	defer func() {
		if cause := recover(); cause != nil {
			err = fmt.Errorf("provider panicked: %v", cause)
		}
		if err != nil {
			p.mu.Lock()
			defer p.mu.Unlock()
			p.failures = append(p.failures, fmt.Errorf("%s: %w", name, err))
		}
	}()
	return call()
}

func specOf(inputs property.Map) string { return inputs.Get(specKey).AsString() }
