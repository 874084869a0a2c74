"""Story units: scenes, camera set-ups and places from the descriptors of shots."""
