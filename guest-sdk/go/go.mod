module sandplug.invalid/sandplug

go 1.25
