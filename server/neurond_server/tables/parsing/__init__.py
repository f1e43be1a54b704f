"""What raw cells mean: numbers, dates, categories and the rest."""
