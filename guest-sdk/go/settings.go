package sandplug

import (
	"encoding/json"
	"fmt"
	"reflect"

	"sandplug.invalid/sandplug/internal/schema"
	settings "sandplug.invalid/sandplug/internal/wit/imports/sandplug_host_settings"
)

// ReadSettings returns the instance's settings. What is not set keeps its value in defaults,
// which has the type of [Plugin.Settings].
func ReadSettings[T any](defaults T) (T, error) {
	if err := json.Unmarshal([]byte(settings.GetSettings()), &defaults); err != nil {
		return defaults, Failf(Invalid, "plugin.settings", "bad setting: %v", err)
	}
	return defaults, nil
}

func (p *Plugin) settingsSchema() any {
	if p.Settings == nil {
		return nil
	}
	described, err := schema.Input(reflect.TypeOf(p.Settings))
	if err != nil {
		panic(fmt.Sprintf("the settings: %v", err))
	}
	return described
}
