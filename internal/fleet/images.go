package fleet

import (
	"context"

	"github.com/primetime-cli/primetime/internal/config"
	"github.com/primetime-cli/primetime/internal/image"
	"github.com/primetime-cli/primetime/internal/plan"
	"github.com/primetime-cli/primetime/stacks"
)

// BuildImage returns the recipe, and how many layers it had to build. An image that is billed starts the fleet,
// so that `down` will find it.
func (f *Fleet) BuildImage(ctx context.Context, project *config.Project) (*image.Recipe, int, error) {
	if f.provider.Images().Method() == stacks.Snapshotted {
		if err := f.establish(ctx); err != nil {
			return nil, 0, err
		}
	}
	recipe, err := image.NewRecipe(project, f.provider.Images())
	if err != nil {
		return nil, 0, err
	}
	steps := &plan.Plan{}
	if _, err := recipe.Plan(ctx, steps); err != nil {
		return nil, 0, err
	}
	return recipe, len(steps.Steps), f.run(ctx, steps)
}

// Images returns the provider's images, and the ids of those that the fleet needs.
func (f *Fleet) Images() (stacks.Images, []string) {
	s := f.state().Settings
	return f.provider.Images(), []string{s.System, s.Image}
}
