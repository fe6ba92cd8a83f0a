package sandplug

import (
	"io"
	"math"
	"slices"

	templates "sandplug.invalid/sandplug/internal/wit/imports/sandplug_host_templates"
)

// A Recipe is a base, and steps that start in /home/user. Each method returns a longer one.
// Needs [Templates].
type Recipe struct{ setters []func(*templates.Recipe) }

func (r Recipe) with(setter func(*templates.Recipe)) Recipe {
	return Recipe{append(slices.Clip(r.setters), setter)}
}

// Template starts from a template that sandboxes may use. Default: the policy's first.
func (r Recipe) Template(name string) Recipe {
	return r.with(func(it *templates.Recipe) { it.SetTemplate(name) })
}

// Image starts from an image in templates.images.
func (r Recipe) Image(reference string) Recipe {
	return r.with(func(it *templates.Recipe) { it.SetImage(reference) })
}

// Dockerfile replaces the base, the steps and the start script by those of a Dockerfile.
func (r Recipe) Dockerfile(content string) Recipe {
	return r.with(func(it *templates.Recipe) { it.ImportDockerfile(content) })
}

// Login logs in to the image's registry with a secret, which needs that secret's registry.
func (r Recipe) Login(secret string) Recipe {
	return r.with(func(it *templates.Recipe) { it.SetLogin(secret) })
}

// Context sets the granted host folder that copies read. Its .dockerignore holds.
func (r Recipe) Context(folder string) Recipe {
	return r.with(func(it *templates.Recipe) { it.SetContext(folder) })
}

// Copy copies a path or a pattern of the context. Of a folder, what it holds is copied.
func (r Recipe) Copy(source string, destination string) Recipe {
	return r.with(func(it *templates.Recipe) { it.AddCopy(source, destination) })
}

// Run runs a script.
func (r Recipe) Run(script string) Recipe {
	return r.with(func(it *templates.Recipe) { it.AddRun(script) })
}

// Env sets a variable. $NAME in its value is that variable's value.
func (r Recipe) Env(name string, value string) Recipe {
	return r.with(func(it *templates.Recipe) { it.AddEnv(name, value) })
}

// User changes who runs later steps. They start as user.
func (r Recipe) User(name string) Recipe {
	return r.with(func(it *templates.Recipe) { it.AddUser(name) })
}

// Workdir changes where later steps run, and creates that folder.
func (r Recipe) Workdir(path string) Recipe {
	return r.with(func(it *templates.Recipe) { it.AddWorkdir(path) })
}

// Install installs packages for all users, with apt, pip, npm or bun.
func (r Recipe) Install(manager string, packages []string) Recipe {
	return r.with(func(it *templates.Recipe) { it.AddInstall(manager, packages) })
}

// Start sets a script that runs in the background of each sandbox.
func (r Recipe) Start(script string) Recipe {
	return r.with(func(it *templates.Recipe) { it.SetStart(script) })
}

// Ready sets a script that must succeed before a sandbox counts as started.
func (r Recipe) Ready(script string) Recipe {
	return r.with(func(it *templates.Recipe) { it.SetReady(script) })
}

// SkipCache has every step run, though it may be cached.
func (r Recipe) SkipCache() Recipe {
	return r.with(func(it *templates.Recipe) { it.SkipCache() })
}

// BuildOptions are the settings of a build. A zero field means the default.
type BuildOptions struct {
	// Name is not in use. Default: a random one.
	Name string
	// Kept makes it outlive the instance, until it is deleted. Needs the policy's kept.templates.
	Kept bool
	// Log gets the build's output.
	Log io.Writer
}

// Build builds it, and returns the name for [SandboxOptions.Template].
func (r Recipe) Build(o BuildOptions) (string, error) {
	build, err := ask(func() result[*templates.PendingTemplate] {
		recipe := templates.MakeRecipe()
		defer recipe.Drop()
		for _, set := range r.setters {
			set(recipe)
		}
		if o.Name != "" {
			recipe.SetName(o.Name)
		}
		recipe.SetKept(o.Kept)
		return templates.StartBuild(recipe)
	})
	if err != nil {
		return "", err
	}
	defer build.Drop()
	for {
		progress, err := ask(func() result[templates.BuildProgress] { return build.Read(math.MaxUint32) })
		if err == nil && o.Log != nil {
			_, err = io.WriteString(o.Log, progress.Log)
		}
		if name := progress.Built.Value; err != nil || name != "" {
			return name, err
		}
	}
}

// ListTemplates names the instance's templates and those that its scope keeps, in order.
func ListTemplates() ([]string, error) { return ask(templates.ListTemplates) }

// DeleteTemplate deletes one. While a sandbox uses it, some providers refuse, with the code
// "template.in-use".
func DeleteTemplate(name string) error {
	return errorOf(ask(func() done { return templates.DeleteTemplate(name) }))
}
