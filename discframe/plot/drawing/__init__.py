"""What the plots are made of: sheets, panels, axes and marks."""
