// Lets editors and tests on other platforms accept the imports that have no body.
