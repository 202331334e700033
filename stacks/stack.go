package stacks

import (
	"context"
	"errors"
	"os"

	"github.com/pulumi/pulumi/pkg/v3/backend"
	"github.com/pulumi/pulumi/pkg/v3/engine"
	"github.com/pulumi/pulumi/pkg/v3/resource/deploy"
	"github.com/pulumi/pulumi/pkg/v3/resource/stack"
	"github.com/pulumi/pulumi/pkg/v3/secrets/b64"
	"github.com/pulumi/pulumi/pkg/v3/util/cancel"
	"github.com/pulumi/pulumi/sdk/v3/go/common/apitype"
	"github.com/pulumi/pulumi/sdk/v3/go/common/tokens"
	"github.com/pulumi/pulumi/sdk/v3/go/common/workspace"
	"github.com/pulumi/pulumi/sdk/v3/go/pulumi"

	"github.com/primetime-cli/primetime/internal/store"
)

// Stack is one fleet's resources. Apply and Destroy need the fleet's lock; the rest only read.
type Stack struct {
	store    *store.Store // nil for a fleet that is only being planned
	handlers map[tokens.Type]handler
	made     Made
}

// Made hears of each resource as soon as it is made, while others may still be. enter adds it to an inventory.
type Made func(name string, enter func(*Inventory))

// New returns the stack kept in a store.
func New(s *store.Store, provider Provider, made Made) *Stack {
	return &Stack{s, handlersOf(provider), made}
}

// Action is what the engine does to a resource.
type Action string

// The engine never replaces anything: see Diff.
const (
	Create Action = "create"
	Update Action = "update"
	Delete Action = "delete"
)

// Change is one action on one resource.
type Change struct {
	Action Action
	Name   string
}

// Preview returns what Apply would do.
func (s *Stack) Preview(ctx context.Context, layout Layout) ([]Change, error) {
	state, err := s.read()
	if err != nil {
		return nil, err
	}
	state.PendingOperations = nil // Apply finishes those creates, so they are shown as still to do
	return s.run(ctx, state, layout.program, nil)
}

// Apply makes the resources match the layout. What succeeded is recorded even when it fails.
func (s *Stack) Apply(ctx context.Context, layout Layout) error { return s.update(ctx, layout.program) }

// Destroy deletes every recorded resource.
func (s *Stack) Destroy(ctx context.Context) error {
	return s.update(ctx, func(*pulumi.Context) error { return nil })
}

func (s *Stack) update(ctx context.Context, program pulumi.RunFunc) error {
	state, err := s.settle(ctx)
	if err != nil {
		return err
	}
	journal, err := s.startJournal(state)
	if err != nil {
		return err
	}
	_, err = s.run(ctx, state, program, journal)
	return errors.Join(err, s.fold())
}

// run is a preview when it has no journal.
func (s *Stack) run(ctx context.Context, state *apitype.DeploymentV3, program pulumi.RunFunc, journal *journal) ([]Change, error) {
	// The engine is stopped through its own cancellation, which lets it record what it has done.
	engineCtx := context.WithoutCancel(ctx)
	cancellation, source := cancel.NewContext(engineCtx)
	defer context.AfterFunc(ctx, source.Cancel)()

	// No property is secret, and the store encrypts the whole state.
	secrets := b64.NewBase64SecretsManager()
	snapshot, err := stack.DeserializeDeploymentV3(engineCtx, *state, b64.Base64SecretsProvider)
	if err != nil {
		return nil, err
	}
	events := make(chan engine.Event)
	operation := &engine.Context{Cancel: cancellation, Events: events}
	if journal != nil {
		journaler, err := backend.NewJournaler(engineCtx, journal, secrets, snapshot)
		if err != nil {
			return nil, err
		}
		if operation.SnapshotManager, err = engine.NewJournalSnapshotManager(journaler, snapshot, secrets); err != nil {
			return nil, err
		}
	}
	collected := make(chan []Change)
	go func() { collected <- collectChanges(events) }()

	provider := &providerPlugin{ctx: ctx, handlers: s.handlers, made: s.made}
	_, _, err = engine.Update(engine.UpdateInfo{
		Root:    os.TempDir(),
		Project: &workspace.Project{Name: packageName, Runtime: workspace.NewProjectRuntimeInfo("go", nil)},
		Target: &deploy.Target{
			Name: tokens.MustParseStackName("fleet"), Organization: "organization", Decrypter: secrets.Decrypter(), Snapshot: snapshot,
		},
	}, operation, engineOptions(provider, program), journal == nil)
	close(events)
	if len(provider.failures) > 0 {
		err = errors.Join(provider.failures...)
	}
	if journal != nil {
		err = errors.Join(err, operation.SnapshotManager.Close())
	}
	return <-collected, err
}

func collectChanges(events <-chan engine.Event) (changes []Change) {
	for event := range events {
		step, ok := event.Payload().(engine.ResourcePreEventPayload)
		if ok && step.Metadata.Op != deploy.OpSame && step.Metadata.Type.Package() == packageName {
			changes = append(changes, Change{Action(step.Metadata.Op), step.Metadata.URN.Name()})
		}
	}
	return changes
}
