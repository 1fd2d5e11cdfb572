"""From whole radiographs to labelled crops of the lower third molars."""
